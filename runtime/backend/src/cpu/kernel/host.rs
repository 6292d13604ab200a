//! Calls an operation whose kernel is the user's own code.

use tracewright_graph::{Error, Host, Origin};

use super::Addresses;
use crate::lower::View;

pub(in crate::cpu) struct HostCall {
    pub host: Host,
    /// The operands and then the result, all row-major.
    pub views: Vec<View>,
    pub origin: Origin,
}

impl HostCall {
    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(&self, addresses: &Addresses) -> Result<(), Error> {
        let (target, args) = self.views.split_last().expect("a result");
        let types: Vec<_> = args.iter().map(View::ty).collect();
        let bytes = args.iter().zip(&types).map(|(view, ty)| match ty.bytes() {
            0 => (ty, &[][..]),
            // SAFETY: the view is row-major, and has been written.
            len => (ty, unsafe { std::slice::from_raw_parts(addresses.of(view), len) }),
        });
        let result = self.host.0.run(&Vec::from_iter(bytes), &target.ty());
        let result = result.map_err(|error| error.at(&self.origin))?;
        assert_eq!(
            result.len(),
            target.ty().bytes(),
            "a routine gives the type that it is asked for"
        );
        if !result.is_empty() {
            // SAFETY: the target is row-major and of this size, and the operands are no longer read.
            unsafe { addresses.of(target).copy_from(result.as_ptr(), result.len()) };
        }
        Ok(())
    }
}
