//! `--check`: a workload against the loss and gradients that `run.py --export` wrote.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use super::{Array, Arrays, Data, Workload};

/// Runs a workload on the file's parameters and inputs, which must be shaped like `ours`.
pub fn check(
    path: &Path,
    ours: &Data,
    build: impl Fn(&Data) -> Box<dyn Workload>,
) -> Result<Value> {
    let bytes = std::fs::read(path).context("cannot read it (`run.py jax --export` writes it)")?;
    let file = SafeTensors::deserialize(&bytes)?;
    let params = group(&file, "param", &ours.params)?;
    let inputs = group(&file, "input", &ours.inputs)?;
    let mut workload = build(&Data { params, inputs, heads: ours.heads });
    let (loss, gradients) = workload.value_and_grad();

    let expected = array(&file, "loss")?;
    let mut worst = compare("the loss", &[loss], &expected)?;
    worst = worst.max(compare("the timed step's loss", &[workload.step()], &expected)?);
    for (name, expected) in group(&file, "grad", &ours.params)? {
        let gradient = gradients.get(&name).with_context(|| format!("`{name}` has no gradient"))?;
        worst = worst.max(compare(&format!("grad.{name}"), &gradient.values, &expected)?);
    }
    Ok(json!({ "loss": loss, "relative_error": worst }))
}

/// The largest error relative to the largest expected value, if the dtype's tolerance allows it.
fn compare(what: &str, values: &[f64], expected: &Array) -> Result<f64> {
    let (count, wanted) = (values.len(), expected.values.len());
    ensure!(count == wanted, "{what} has {count} values where the file has {wanted}");
    let errors = values.iter().zip(&expected.values).map(|(value, expected)| value - expected);
    let error = largest(errors) / largest(expected.values.iter().copied()).max(f64::MIN_POSITIVE);
    let tolerance = if expected.dtype == Dtype::F64 { 1e-9 } else { 1e-4 };
    ensure!(error <= tolerance, "{what} has a relative error of {error:.1e}, over {tolerance:e}");
    Ok(error)
}

/// The largest magnitude. Unlike `f64::max`, this keeps a NaN.
fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// The file's arrays under `prefix`, which must have the names, dtypes and shapes of `like`.
fn group(file: &SafeTensors, prefix: &str, like: &Arrays) -> Result<Arrays> {
    const REMEDY: &str = "export and check with the same --set";
    let mut arrays = Arrays::new();
    for (name, ours) in like {
        let theirs = array(file, &format!("{prefix}.{name}"))?;
        let [found, wanted] = [&theirs, ours].map(|a| format!("{:?} {:?}", a.dtype, a.shape));
        ensure!(found == wanted, "{prefix}.{name} is {found} in the file, not {wanted}: {REMEDY}");
        arrays.insert(name.clone(), theirs);
    }
    let count = file.names().iter().filter(|name| name.starts_with(prefix)).count();
    ensure!(count == like.len(), "the file has extra {prefix}.* arrays: {REMEDY}");
    Ok(arrays)
}

fn array(file: &SafeTensors, name: &str) -> Result<Array> {
    let view = file.tensor(name)?;
    let bytes = view.data();
    let values = match view.dtype() {
        Dtype::F32 => bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect(),
        Dtype::F64 => bytes.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect(),
        Dtype::I64 => bytes.as_chunks().0.iter().map(|&b| i64::from_le_bytes(b) as f64).collect(),
        other => bail!("{name} is {other:?}, which no workload uses"),
    };
    Ok(Array { dtype: view.dtype(), shape: view.shape().into(), values })
}
