//! The safetensors layout: a header's length, the header in JSON, and then each entry's bytes.
//!
//! The `safetensors` crate makes and checks the header. The bytes are streamed here, one entry at a
//! time, so that no second copy of a model is held in memory.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tracewright_backend::Array;
use tracewright_graph::{DType, Type};

use super::FileProblem;
use crate::Tensor;

/// The format's own limit on the length of a header.
const MAX_HEADER: u64 = 100_000_000;
/// The bytes that hold that length.
const PREFIX: u64 = size_of::<u64>() as u64;

/// The one name that no entry can have.
pub(super) const RESERVED: &str = "__metadata__";

const DTYPES: [(DType, Dtype); 8] = [
    (DType::F64, Dtype::F64),
    (DType::F32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I64, Dtype::I64),
    (DType::I32, Dtype::I32),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
];

/// An open file whose header has been checked against its size.
#[derive(Debug)]
pub(super) struct Reader {
    file: File,
    /// Where the entries' bytes begin.
    start: u64,
    /// The header's metadata.
    pub notes: HashMap<String, String>,
}

impl Reader {
    /// Reads the header, and returns its entries by name.
    pub fn open(mut file: File) -> Result<(Self, BTreeMap<String, TensorInfo>), FileProblem> {
        let malformed = |reason| Err(FileProblem::Malformed(reason));
        let size = file.metadata()?.len();
        if size < PREFIX {
            return malformed(format!("it has only {size} bytes"));
        }
        let mut prefix = [0; PREFIX as usize];
        file.read_exact(&mut prefix)?;
        let length = u64::from_le_bytes(prefix);
        if length > MAX_HEADER.min(size - PREFIX) {
            return malformed(format!("it has {size} bytes, and claims a header of {length}"));
        }
        // Parsing also checks that the entries tile the data, and that each fits its shape.
        let header = io::BufReader::new((&file).take(length));
        let header: Metadata = match serde_json::from_reader(header) {
            Ok(header) => header,
            Err(error) if error.is_io() => return Err(FileProblem::Io(error.into())),
            Err(error) => return malformed(error.to_string()),
        };
        let (start, claimed) = (PREFIX + length, header.data_len() as u64);
        if claimed != size - start {
            let data = size - start;
            return malformed(format!("it has {data} bytes of data, and claims {claimed}"));
        }
        let entries = header.tensors().into_iter().map(|(name, info)| (name, info.clone()));
        let notes = header.metadata().clone().unwrap_or_default();
        Ok((Self { file, start, notes }, entries.collect()))
    }

    /// The values of the entry called `name`.
    pub fn read(&mut self, name: &str, info: &TensorInfo) -> Result<Tensor, FileProblem> {
        let Some(dtype) = dtype(info) else {
            let message = format!("{name:?} is {}, which no tensor can hold", info.dtype);
            return Err(FileProblem::Request(message));
        };
        let malformed = |error| FileProblem::Malformed(format!("{name:?}: {error}"));
        let ty = Type::new(dtype, &info.shape[..]);
        ty.shape.check().map_err(malformed)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(ty.bytes()).map_err(io::Error::from)?;
        bytes.resize(ty.bytes(), 0);
        self.file.seek(SeekFrom::Start(self.start + info.data_offsets.0 as u64))?;
        self.file.read_exact(&mut bytes)?;
        Array::from_bytes(bytes, &ty).map(Tensor::from_array).map_err(malformed)
    }
}

/// The element type of an entry, if tensors have it.
pub(super) fn dtype(info: &TensorInfo) -> Option<DType> {
    DTYPES.iter().find(|(_, stored)| *stored == info.dtype).map(|&(dtype, _)| dtype)
}

pub(super) fn write(
    out: &mut dyn Write,
    entries: &BTreeMap<String, Array>,
    notes: HashMap<String, String>,
) -> io::Result<()> {
    // With the widest elements first, every entry is aligned for readers that map the file.
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|(_, array)| std::cmp::Reverse(array.ty().dtype.size()));
    let (mut infos, mut offset) = (Vec::new(), 0);
    for &(name, array) in &entries {
        let ty = array.ty();
        let &(_, dtype) = DTYPES.iter().find(|(own, _)| *own == ty.dtype).expect("every dtype");
        let data_offsets = (offset, offset + ty.bytes());
        infos.push((name.clone(), TensorInfo { dtype, shape: ty.shape.to_vec(), data_offsets }));
        offset = data_offsets.1;
    }
    let notes = Some(notes).filter(|notes| !notes.is_empty());
    let mut header = serde_json::to_vec(&Metadata::new(notes, infos).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(PREFIX as usize), b' ');
    if header.len() as u64 > MAX_HEADER {
        return Err(io::Error::other("the header would pass the format's limit of 100 MB"));
    }
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    entries.iter().try_for_each(|(_, array)| out.write_all(&array.to_bytes()))
}
