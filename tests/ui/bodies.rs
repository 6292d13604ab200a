use tracewright::prelude::*;

fn forgotten_attribute(xs: &Tensor) {
    for _ in scan(xs) {}
}

#[model]
fn tensor_condition(x: &Tensor) {
    if x > 0.0 {
        return;
    }
    for _ in 0..3 {
        if x > 0.0 {
            break;
        }
    }
    while x > 0.0 {
        println!("positive");
    }
    if x > 0.0 {
        panic!("positive");
    }
}

#[model]
fn host_while(x: &Tensor, n: usize) {
    while n > 0 {
        if x > 0.0 {
            break;
        }
    }
}

#[model]
fn no_condition(x: &Tensor, n: usize) {
    if n {}
    let _ = if x > 0.0 { n } else { 0 };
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
