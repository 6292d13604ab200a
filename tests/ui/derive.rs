use tracewright::prelude::*;

#[derive(Tree)]
struct Borrows<'a>(&'a Tensor);

#[derive(Tree)]
union Either {
    bits: u32,
}

#[derive(Tree)]
#[tree(skip)]
struct Misplaced;

#[derive(Tree)]
struct UnknownOption(#[tree(frozen)] Tensor);

#[derive(Tree)]
struct Clash {
    a: Tensor,
    #[tree(rename = "a")]
    b: Tensor,
}

#[derive(Clone)]
struct Handle;

#[derive(Tree)]
struct NoTree {
    handle: Handle,
}

#[derive(Tree)]
struct Incomparable {
    #[tree(skip)]
    handle: Handle,
}

fn main() {}
