//! A loop that reads and updates one row of a table at each step.
//!
//! A call copies the table once, whatever its steps do. So the time of a step is the difference
//! between two lengths of loop, and should not depend on the number of rows.

use std::time::Duration;

use serde_json::json;
use tracewright::prelude::*;

use crate::{rounded, seconds};

const WIDTH: usize = 16;
const STEPS: [usize; 2] = [10_000, 110_000];

#[model]
fn visit(table: &Tensor, visits: &Tensor) -> Tensor {
    let (mut table, mut total) = (table.clone(), Tensor::from(0.0));
    for index in scan(visits) {
        let row = table.at(&index);
        total += row.square().sum();
        table = table.set_at(&index, 0.5 * row + 0.25);
    }
    total
}

pub fn compare(budget: Duration) {
    seed(0);
    for rows in [100, 100_000] {
        let table = Tensor::randn([rows, WIDTH]);
        let visits = STEPS.map(|steps| (Tensor::rand([steps]) * rows).cast(DType::I64) % rows);
        let step_ns = |call: &dyn Fn(&Tensor) -> Tensor| {
            let [short, long] = visits.each_ref().map(|visits| seconds(budget, || call(visits)));
            rounded(1e9 * (long - short) / (STEPS[1] - STEPS[0]) as f64)
        };
        let line = json!({
            "loop": "rows",
            "rows": rows,
            "value_ns_per_step": step_ns(&|visits| visit(&table, visits)),
            "gradient_ns_per_step": step_ns(&|visits| visit::grad(&table, visits)),
        });
        println!("{line}");
    }
}
