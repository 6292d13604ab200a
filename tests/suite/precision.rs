//! Trees that are cast to another element type keep their sums and statistics accurate.

use tracewright::prelude::*;

#[model]
fn total_over_steps(w: &Tensor, xs: &Tensor) -> Tensor {
    let mut total = Tensor::zeros([2]);
    for x in scan(xs) {
        total += (&x * w + w.at(0) + w.take(Tensor::from([1, 1]), 0)).cast(DType::F32);
    }
    total.sum()
}

#[test]
fn a_half_gradient_keeps_growing_over_a_long_scan() {
    for dtype in [DType::BF16, DType::F16] {
        let (w, xs) = (Tensor::zeros([2]).cast(dtype), Tensor::ones([4096, 2]).cast(dtype));
        let gradient = grad(|w| total_over_steps(w, &xs), &w);
        assert_eq!(gradient.dtype(), dtype);
        assert_eq!(gradient.to_vec::<f64>(), [3.0 * 4096.0; 2]);
    }
}

#[test]
fn running_statistics_survive_a_cast_to_half() {
    let (norm, x) = (BatchNorm::new().momentum(1.0), Tensor::from([[300.0f32], [-300.0]]));
    training(|| norm.forward(&x));
    let y = norm.cast(DType::F16).forward(&x.cast(DType::F16));
    assert!((y.to_vec::<f64>()[0] - 0.5f64.sqrt()).abs() < 1e-3, "{y:?}");
}

#[test]
fn a_norm_that_is_cast_and_then_loaded_trains() {
    let (folder, norm) = (tempfile::tempdir().unwrap(), BatchNorm::new());
    let (path, x) = (folder.path().join("norm.safetensors"), Tensor::from([[1.0f32], [3.0]]));
    norm.forward(&x);
    norm.save(&path).unwrap();
    let mut wide = BatchNorm::new().cast(DType::F64);
    wide.load(&path).unwrap();
    training(|| wide.forward(&x.cast(DType::F64)));
    assert_eq!(wide.forward(&x.cast(DType::F64)).dtype(), DType::F64);
    assert_eq!(wide.running_mean.value().to_vec::<f32>(), [0.2]);
}

#[model]
fn look_up_in_half(table: &mut Tensor, sgd: &mut Sgd, rows: &Tensor) -> Tensor {
    sgd.minimize(table, |table| table.cast(DType::BF16).take(rows, 0).sum())
}

#[test]
fn rows_of_a_cast_table_sum_their_gradients_in_the_tables_type() {
    // 257 is no bf16 number.
    let (mut table, rows) = (Tensor::zeros([300, 1]), Tensor::from(vec![0i64; 257]));
    look_up_in_half(&mut table, &mut Sgd::new(1.0), &rows);
    assert_eq!(table.to_vec::<f32>()[..2], [-257.0, 0.0]);
}

#[test]
fn an_optimiser_that_was_cast_to_half_says_so() {
    let (mut w, mut adam) = (Tensor::ones([2]), Adam::new(0.1));
    adam.minimize(&mut w, |w| w.sum());
    let (mut w, mut adam) = (w, adam).cast(DType::BF16);
    let error = catch(|| adam.minimize(&mut w, |w| w.sum())).unwrap_err();
    assert!(error.message().contains("`cast` the network alone"), "{error}");
}
