use tracewright::prelude::*;

fn forgotten_attribute(xs: &Tensor) {
    for _ in scan(xs) {}
}

#[model]
fn tensor_condition(x: &Tensor) {
    if x > 0.0 {}
}

#[model]
fn incomparable(x: &Tensor) {
    let _ = x == "one";
}

#[model]
fn no_sequence() {
    for _ in scan("abc".chars()) {}
}

#[model]
fn host_iterator(xs: &Tensor) {
    let mut numbers = 0..10;
    for _ in scan(xs) {
        numbers.next();
    }
}

#[model(inline)]
fn host_effect(xs: &Tensor, out: &mut std::fs::File) {
    for _ in scan(xs) {
        std::io::Write::flush(out).unwrap();
    }
}

fn main() {}
