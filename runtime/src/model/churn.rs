//! Noticing an argument that keeps forcing a model to be compiled again.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Mutex, PoisonError};

use super::Signature;
use crate::tree::{Aspect, Outline};

/// How many compilations one argument may cause before it is named.
const TOLERATED: usize = 8;

#[derive(Default)]
struct History {
    /// The arguments of the last compilation.
    last: Outline,
    /// How many compilations each path has caused.
    blame: BTreeMap<String, usize>,
}

/// Notes that `model` is being compiled for these `arguments`. Warns once for each culprit.
#[track_caller]
pub(super) fn note(model: TypeId, signature: &Signature, arguments: Outline) -> Option<String> {
    static HISTORIES: Mutex<BTreeMap<(TypeId, &Location), History>> = Mutex::new(BTreeMap::new());
    let mut histories = HISTORIES.lock().unwrap_or_else(PoisonError::into_inner);
    let History { last, blame } = histories.entry((model, Location::caller())).or_default();
    let previous = std::mem::replace(last, arguments);
    let change = previous.difference(last, Aspect::ALL)?;
    let count = blame.entry(change.path.into()).or_default();
    *count += 1;
    let remedy = match change.aspect {
        Aspect::Value => "pass a number that varies as a `Tensor` argument",
        Aspect::Tensor => {
            "pad it to a few fixed shapes, and give the true length to `scan(..).take`"
        }
        Aspect::Structure | Aspect::Identity => {
            "keep its structure fixed, or stack its entries into one `Tensor`"
        }
    };
    (*count == TOLERATED).then(|| {
        format!(
            "`{signature}` has been compiled again {TOLERATED} times because `{}` keeps changing, \
             last {change}; {remedy}",
            change.path
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::walk::Reach;
    use crate::{Tensor, Tree};

    fn warnings<T: Tree>(argument: impl Fn(usize) -> T) -> Vec<String> {
        let signature = Signature { owner: None, name: "f", parameters: &["x"] };
        let outline = |call| Outline::of("x", &argument(call), Reach::All);
        (0..30).filter_map(|call| note(TypeId::of::<T>(), &signature, outline(call))).collect()
    }

    #[test]
    fn a_changing_value_is_named_once() {
        let expected = "`f` has been compiled again 8 times because `x.1` keeps changing, \
                        last from 7 to 8; pass a number that varies as a `Tensor` argument";
        assert_eq!(warnings(|call| (true, call)), [expected]);
    }

    #[test]
    fn a_changing_shape_is_named_once() {
        let [warning] = &warnings(|call| Tensor::zeros([call]))[..] else { panic!("one warning") };
        assert!(warning.contains("`x` keeps changing, last from f32[7] to f32[8]; pad"));
    }
}
