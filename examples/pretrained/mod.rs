//! What the `resnet` and `gpt` examples share: finding a model's weights, and checking its logits.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use tempfile::NamedTempFile;
use tracewright::{Tensor, Weights};

const WEIGHTS: &str = "model.safetensors";
const DOWNLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/models");
const TOLERANCE: f64 = 1e-4;

/// The weights file in the folder `model`, or else that of the Hugging Face model of that name,
/// which is downloaded once.
pub fn weights_file(model: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(WEIGHTS));
    }
    let path =
        Path::new(DOWNLOADS).join(format!("{}.safetensors", model.replace(['/', '\\'], "--")));
    if !path.exists() {
        let url = format!("https://huggingface.co/{model}/resolve/main/{WEIGHTS}");
        download(&url, &path)
            .with_context(|| format!("`{model}` is not a folder, and downloading {url} failed"))?;
    }
    Ok(path)
}

fn download(url: &str, path: &Path) -> Result<()> {
    let response = minreq::get(url).send_lazy()?;
    ensure!(response.status_code == 200, "{} {}", response.status_code, response.reason_phrase);
    let length =
        response.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
    let bar = ProgressBar::new(length.and_then(|(_, value)| value.parse().ok()).unwrap_or(0));

    fs::create_dir_all(DOWNLOADS)?;
    let mut file = NamedTempFile::new_in(DOWNLOADS)?;
    std::io::copy(&mut bar.wrap_read(response), &mut file)?;
    // A dropped connection can look like the end of the file, and a short file must not be kept.
    Weights::open(file.path())?;
    file.persist(path)?;
    Ok(())
}

/// Compares every `stride`th logit with `reference`, a file that `reference.py` wrote.
pub fn check_logits(logits: &Tensor, stride: usize, reference: &str) -> Result<()> {
    let lines = reference.lines().filter(|line| !line.starts_with('#'));
    let expected: Vec<f64> = lines.map(str::parse).collect::<Result<_, _>>()?;
    let found: Vec<f64> = logits.to_vec().into_iter().step_by(stride).collect();
    ensure!(
        found.len() == expected.len(),
        "logits of shape {:?} do not fit the reference",
        logits.shape()
    );

    let error: f64 = (Tensor::from(found) - Tensor::from(expected)).abs().max().item();
    println!("logits differ from PyTorch's by at most {error:.1e}");
    ensure!(error <= TOLERANCE, "the logits are not PyTorch's");
    Ok(())
}
