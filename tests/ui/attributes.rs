use tracewright::prelude::*;

#[model]
struct NoFunction;

#[model(fast)]
fn unknown_option(x: &Tensor) {}

#[model]
async fn asynchronous(x: &Tensor) {}

#[model(inline)]
fn grad_with_no_companions(#[grad] x: &Tensor) {}

#[model]
fn grad_with_no_name(#[grad] x: &impl Tree) {}

#[model]
fn twice(#[shape(2)] #[shape(2)] x: &Tensor) {}

#[model]
fn shape_of_a_pattern(#[shape(2)] (a, b): (Tensor, Tensor)) {}

#[model]
fn shape_with_a_range(#[shape(.., 2)] x: &Tensor) {}

#[model]
fn shape_hides_a_parameter(#[shape(n)] x: &Tensor, n: usize) {}

fn main() {
    unknown_option(&Tensor::from(1.0));
}
