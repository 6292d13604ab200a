//! Reading a tensor's type and values, and printing them.

use std::fmt;

use tracewright_backend::Element;
use tracewright_graph::{DType, ErrorKind};

use super::{Tensor, fail};
use crate::{catch, trace};

impl Tensor {
    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.note_use();
        &self.ty().shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The extent of `axis`.
    #[track_caller]
    pub fn dim(&self, axis: isize) -> usize {
        self.shape()[self.axis("dim", axis)]
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.note_use();
        self.ty().shape.elements()
    }

    /// The element type. That of a weak scalar is the widest of its kind.
    pub fn dtype(&self) -> DType {
        self.note_use();
        self.ty().dtype
    }

    /// The only element, converted as `as` would. Inside a model, only [`eager`](crate::eager) mode has one.
    #[track_caller]
    pub fn item<T: Element>(&self) -> T {
        if self.elements() != 1 {
            let message = format!("`item` needs one element, but got {}; use `to_vec`", self.ty());
            fail(ErrorKind::Shape, message);
        }
        T::from_scalar(self.to_host("item").first().expect("one element"))
    }

    /// The elements in row-major order, converted as `as` would.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        self.to_host("to_vec").to_vec()
    }

    fn lacks_values(&self) -> bool {
        self.traced_var().is_some_and(|var| !matches!(catch(|| trace::value(var)), Ok(Some(_))))
    }
}

/// Prints nested rows, and only the ends of the axes of a large tensor. A precision, as in `{:.2}`,
/// applies to each float. A traced tensor prints its type, unless it is under [`eager`](crate::eager).
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lacks_values() {
            return write!(f, "traced {}", self.ty());
        }
        if self.elements() == 0 {
            return f.write_str("[]");
        }
        let text: Box<dyn Fn(usize) -> String> = match (self.dtype(), f.precision()) {
            (DType::F32 | DType::F64 | DType::F16 | DType::BF16, Some(digits)) => {
                let values = self.to_vec::<f64>();
                Box::new(move |at| format!("{:.digits$}", values[at]))
            }
            (DType::F32 | DType::F16 | DType::BF16, None) => debug_each(self.to_vec::<f32>()),
            (DType::F64, None) => debug_each(self.to_vec::<f64>()),
            (DType::Bool, _) => debug_each(self.to_vec::<bool>()),
            _ => debug_each(self.to_vec::<i64>()),
        };
        Rows { shape: self.shape(), text: &text }.write(f, 0, 0)
    }
}

/// Prints the type, and then what `Display` does.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.lacks_values() {
            write!(f, "{}{}", self.ty(), if self.rank() > 1 { '\n' } else { ' ' })?;
        }
        fmt::Display::fmt(self, f)
    }
}

fn debug_each<T: fmt::Debug + 'static>(values: Vec<T>) -> Box<dyn Fn(usize) -> String> {
    Box::new(move |at| format!("{:?}", values[at]))
}

struct Rows<'a> {
    shape: &'a [usize],
    /// The element at a row-major position.
    text: &'a dyn Fn(usize) -> String,
}

impl Rows<'_> {
    /// The most elements that are printed in full.
    const ALL: usize = 1000;
    /// Otherwise, how many entries are printed at each end of an axis.
    const ENDS: usize = 3;

    /// Writes block number `block` of those that span `axis` and the axes after it.
    fn write(&self, f: &mut fmt::Formatter<'_>, axis: usize, block: usize) -> fmt::Result {
        let Some(&extent) = self.shape.get(axis) else { return f.write_str(&(self.text)(block)) };
        let gap = match self.shape.len() - axis - 1 {
            0 => ", ".to_string(),
            inner => format!(",{}{}", "\n".repeat(inner), " ".repeat(axis + 1)),
        };
        let cut = self.shape.iter().product::<usize>() > Self::ALL && extent > 2 * Self::ENDS;
        let skipped = if cut { Self::ENDS..extent - Self::ENDS } else { extent..extent };
        f.write_str("[")?;
        for i in (0..skipped.start).chain(skipped.end..extent) {
            match i {
                0 => {}
                _ if i == skipped.end => write!(f, "{gap}...{gap}")?,
                _ => f.write_str(&gap)?,
            }
            self.write(f, axis + 1, block * extent + i)?;
        }
        f.write_str("]")
    }
}
