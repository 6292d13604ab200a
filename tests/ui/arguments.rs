use tracewright::prelude::*;

struct Config;

#[model(bare)]
fn no_tree(x: &Tensor, config: &Config) {}

fn main() {}
