//! The IDX format: two zero bytes, an element type, a rank, big-endian extents, and the elements.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use tracewright::Tensor;

const UNSIGNED_BYTE: u8 = 8;

/// Reads the array of bytes in the folder's file `name`, or else in `name.gz`.
pub fn read(folder: &Path, name: &str) -> Result<Tensor> {
    let (plain, gzipped) = (folder.join(name), folder.join(format!("{name}.gz")));
    let (bytes, path) = if plain.exists() {
        (fs::read(&plain), plain)
    } else if gzipped.exists() {
        (gunzip(&gzipped), gzipped)
    } else {
        bail!("{} has neither {name} nor {name}.gz", folder.display());
    };
    let array = bytes.map_err(Into::into).and_then(|bytes| parse(&bytes));
    array.with_context(|| format!("cannot read {}", path.display()))
}

fn gunzip(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(path)?).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<Tensor> {
    let [0, 0, UNSIGNED_BYTE, rank, rest @ ..] = bytes else {
        bail!("it is not an IDX file of bytes")
    };
    let (extents, elements) =
        rest.split_at_checked(4 * usize::from(*rank)).context("its header is cut short")?;
    let shape: Vec<_> =
        extents.as_chunks().0.iter().map(|&extent| u32::from_be_bytes(extent) as usize).collect();
    let count = shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent));
    ensure!(
        count == Some(elements.len()),
        "its header gives the shape {shape:?}, but {} bytes follow",
        elements.len()
    );
    Ok(Tensor::from_vec(elements.to_vec(), shape))
}
