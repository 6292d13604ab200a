//! Everything about a tree but its tensors' values, in a form that is quick to make and compare.

use smallvec::SmallVec;

use super::walk::{Host, Opaque, Step, Visitor, Walk};
use crate::device::Place;
use crate::{State, Tensor};

/// A key that borrows from its trees. Two trees of one type trace alike if their keys are equal.
#[derive(Default)]
pub(crate) struct Probe<'a> {
    pub words: Vec<u64>,
    opaques: SmallVec<&'a dyn Opaque, 8>,
    /// The address of each state's cell.
    cells: Vec<usize>,
    /// One of the tensors that have no values, if there are any.
    pub traced: Option<&'a Tensor>,
    /// A GPU that some tensor is on. Which scalars are there too makes no difference to a plan.
    gpu: Option<Place>,
}

/// A [`Probe`] that is kept.
pub(crate) struct Key {
    words: Box<[u64]>,
    opaques: Box<[Box<dyn Opaque>]>,
}

impl Probe<'_> {
    /// An empty probe that reuses the memory of `words`.
    #[inline]
    pub fn reusing(mut words: Vec<u64>) -> Self {
        words.clear();
        Self { words, ..Self::default() }
    }

    #[inline]
    fn describe(&mut self, tensor: &Tensor) {
        let ty = tensor.ty();
        let rank = ty.shape.len() as u64;
        let gpu = tensor.place().filter(|&place| place != Place::Cpu);
        self.gpu = self.gpu.or(gpu);
        let place = gpu.filter(|_| rank > 0).map_or(0, word);
        self.words
            .push(place << 40 | rank << 16 | (ty.dtype as u64) << 1 | u64::from(tensor.is_weak()));
        self.words.extend(ty.shape.iter().map(|&extent| extent as u64));
    }

    /// Adds what decides where a model runs, once its arguments have been described.
    #[inline]
    pub fn end_with_device(&mut self, current: Place) {
        self.words.push(self.gpu.map_or(word(current), |gpu| 1 << 20 | word(gpu)));
    }

    pub fn keep(&self) -> Key {
        let opaques = self.opaques.iter().map(|&opaque| opaque.keep()).collect();
        Key { words: self.words[..].into(), opaques }
    }

    #[inline]
    pub fn matches(&self, key: &Key) -> bool {
        self.words[..] == key.words[..]
            && self.opaques.iter().zip(&key.opaques).all(|(&a, b)| a.equals(&**b))
    }
}

/// A number below 2¹⁸ for a device.
#[inline]
fn word(place: Place) -> u64 {
    match place {
        Place::Cpu => 0,
        Place::Cuda(index) => 1 << 16 | u64::from(index),
        Place::Wgpu(index) => 2 << 16 | u64::from(index),
    }
}

impl Key {
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.words) + self.opaques.iter().map(|x| size_of_val(&**x)).sum::<usize>()
    }

    pub fn equals(&self, other: &Self) -> bool {
        self.words == other.words
            && self.opaques.iter().zip(&other.opaques).all(|(a, b)| (**a).equals(&**b))
    }
}

// Whatever varies in length is preceded by its length, so equal words mean equal trees.
impl<'a> Visitor<'a> for Probe<'a> {
    fn tensor(&mut self, tensor: &'a Tensor) {
        if tensor.is_traced() {
            self.traced = Some(tensor);
        }
        self.describe(tensor);
    }

    fn state(&mut self, state: &'a State) {
        let Some(value) = state.cell.stored() else { return self.words.push(0) };
        // A state that is passed twice sees its own updates, and two states do not.
        let address = state.cell.address();
        let first = self.cells.iter().position(|&seen| seen == address).unwrap_or(self.cells.len());
        self.cells.push(address);
        self.words.push(1 + first as u64);
        self.describe(&value);
    }

    fn host(&mut self, host: Host<'a>) {
        match host {
            Host::Length(n) | Host::Variant(n, _) => self.words.push(n as u64),
            Host::Bits(bits, _) => self.words.push(bits),
            Host::Key(opaque, _) | Host::Skipped(_, opaque) => self.opaques.push(opaque),
            Host::Text(text) => {
                let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &b| word << 8 | u64::from(b));
                self.words.push(text.len() as u64);
                self.words.extend(text.as_bytes().chunks(8).map(word));
            }
        }
    }

    fn child(&mut self, _: Step<'a>, child: &'a dyn Walk) {
        child.walk(self);
    }
}
