//! Steps on the rows of a table that a batch looked up.

use tracewright::prelude::*;

use crate::expect::*;
use crate::optimisers::trajectory;

const ROWS: [[i64; 4]; 4] = [[3, 1, 3, 3], [0, 4, 1, 0], [4, 4, 4, 4], [2, 3, 0, 1]];

fn loss(table: &Tensor, rows: &Tensor, target: &Tensor) -> Tensor {
    (table.take(rows, 0) - target).square().sum()
}

#[model]
fn step<R: UpdateRule>(
    table: &mut Tensor,
    optimizer: &mut Optimizer<R>,
    rows: &Tensor,
    y: &Tensor,
) {
    optimizer.minimize(table, |table| loss(table, rows, y));
}

/// The table after each batch: from the compiled step, and from gradients that are dense.
fn trajectories<R: UpdateRule>(optimizer: &Optimizer<R>) -> [Tensor; 2] {
    [true, false].map(|compiled| {
        let (mut table, mut optimizer) = (sample(&[6, 2], 0), optimizer.clone());
        let after = |batch: usize| {
            let (rows, target) = (Tensor::from(ROWS[batch % 4]), sample(&[4, 2], batch + 9));
            if compiled {
                step(&mut table, &mut optimizer, &rows, &target);
            } else {
                let gradient = grad(|table| loss(table, &rows, &target), &table);
                optimizer.update(&mut table, &gradient);
            }
            table.reshape([-1])
        };
        Tensor::stack((0..8).map(after), 0)
    })
}

fn lazy_adam() -> Adam {
    Adam::new(0.1).epsilon(1e-3).lazy("*")
}

#[test]
fn steps_follow_those_of_pytorch() {
    let twice = |name| [trajectory(name), trajectory(name)];
    on_both_paths(|| {
        assert_same(&trajectories(&Sgd::new(0.1)), &twice("sparse_sgd"));
        assert_same(&trajectories(&Adagrad::new(0.1)), &twice("sparse_adagrad"));
        assert_same(&trajectories(&lazy_adam()), &twice("sparse_adam"));
        assert_same(&trajectories(&lazy_adam().accumulate(2)), &twice("sparse_accumulated"));
    });
}

#[test]
fn steps_equal_those_with_dense_gradients() {
    for [rows, dense] in [
        trajectories(&Sgd::new(0.1).clip_norm(1.0)),
        trajectories(&Sgd::new(0.1).clip_norm(1.0).accumulate(3)),
        trajectories(&Sgd::new(0.1).momentum(0.5)),
        trajectories(&Sgd::new(0.1).weight_decay(0.5)),
        trajectories(&Adagrad::new(0.1).clip_norm(1.0)),
        trajectories(&Adagrad::new(0.1).weight_decay(0.5)),
        trajectories(&Adam::new(0.1)),
        trajectories(&lazy_adam().clip_norm(1.0).weight_decay(0.5)),
        trajectories(&AdamW::new(0.1).lazy("*")),
    ] {
        assert_same(&rows, &dense);
    }
}

fn table_sized<R: UpdateRule>(mut optimizer: Optimizer<R>, dtype: DType) -> Vec<String> {
    let (mut table, target) = (Tensor::ones([1009, 2]), Tensor::zeros([5, 3, 2])).cast(dtype);
    let rows = Tensor::arange(15).reshape([5, 3]);
    step(&mut table, &mut optimizer, &rows, &target);
    table_sized_in(&step::graph(&mut table, &mut optimizer, &rows, &target))
}

/// The optimised operations whose results are as large as the table, but for indexed writes.
fn table_sized_in(graph: &tracewright::Graph) -> Vec<String> {
    let graph = graph.optimised().to_string();
    let large: Vec<_> = graph.lines().skip(1).filter(|line| line.contains("1009")).collect();
    assert!(!large.is_empty(), "{graph}");
    large
        .into_iter()
        .filter(|line| !line.contains("= add_at") && !line.contains("= set_at"))
        .map(String::from)
        .collect()
}

#[test]
fn a_step_does_no_work_of_the_size_of_the_table() {
    for dtype in [DType::F32, DType::BF16] {
        for work in [
            table_sized(Sgd::new(0.1), dtype),
            table_sized(Sgd::new(0.1).clip_norm(1.0), dtype),
            table_sized(Adagrad::new(0.1).clip_norm(1.0), dtype),
            table_sized(lazy_adam().weight_decay(0.1), dtype),
        ] {
            assert!(work.is_empty(), "{work:#?}");
        }
    }
    assert!(!table_sized(Adam::new(0.1), DType::F32).is_empty());
}

#[test]
fn embedding_layers_have_sparse_gradients() {
    type Tables = (Embedding, EmbeddingBag);

    #[model]
    fn step(tables: &mut Tables, adagrad: &mut Adagrad, ids: &Tensor) {
        adagrad.minimize(tables, |(single, bags)| {
            (single.forward(ids).sum_axis(1) * bags.forward(ids)).sum()
        });
    }

    let mut tables = (Embedding::new(1009, 2), EmbeddingBag::new(1009, 2));
    let (mut adagrad, ids) = (Adagrad::new(0.1), Tensor::from([[1, 2], [2, 5]]));
    step(&mut tables, &mut adagrad, &ids);
    assert_eq!(table_sized_in(&step::graph(&mut tables, &mut adagrad, &ids)), [""; 0]);
}
