use tracewright::prelude::*;

#[model(inline)]
fn jumps(xs: &Tensor, limit: Option<usize>) -> Option<usize> {
    'outer: loop {
        for _ in scan(xs) {
            for _ in 0..2 {
                break;
            }
            let _ = || return;
            match limit? {
                0 => break,
                1 => continue,
                2 => break 'outer,
                _ => return None,
            }
        }
    }
    None
}

#[model]
fn prints(xs: &Tensor) {
    for x in scan(xs) {
        println!("{x}");
    }
}

fn main() {}
