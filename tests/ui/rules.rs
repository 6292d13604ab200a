use tracewright::prelude::*;

#[model(inline, vjp = rule)]
fn inlined(_: &Tensor) {}

#[model(vjp = rule)]
fn nothing_to_differentiate() {}

#[model(vjp = rule)]
fn writes(_: &Tensor, _: &mut Tensor) {}

fn main() {}
