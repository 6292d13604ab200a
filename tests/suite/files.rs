//! Saving and loading.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};
use tracewright::prelude::*;
use tracewright::{FileError, FileProblem};

use crate::expect::*;

fn scratch() -> TempPath {
    NamedTempFile::new().unwrap().into_temp_path()
}

fn saved(tree: &impl Tree) -> TempPath {
    let path = scratch();
    tree.save(&path).unwrap();
    path
}

/// Equal for two trees only if their names, types and bits are.
fn bytes(tree: &impl Tree) -> Vec<u8> {
    fs::read(saved(tree)).unwrap()
}

/// The missing, extra and misshapen names.
#[track_caller]
fn mismatch(outcome: Result<(), FileError>) -> [String; 3] {
    let error = outcome.unwrap_err();
    let FileProblem::Mismatch { missing, extra, misshapen } = error.problem() else {
        panic!("{error}")
    };
    let misshapen: Vec<_> = misshapen.iter().map(|(name, _)| name.clone()).collect();
    let names = [missing, extra, &misshapen];
    assert!(names.into_iter().flatten().all(|name| error.to_string().contains(name)));
    names.map(|names| names.join(" "))
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, FileError>, words: &str) {
    let Err(error) = outcome else { panic!("no error that says {words:?}") };
    assert!(error.to_string().contains(words), "{error}");
}

#[derive(Tree, Clone)]
struct Net {
    hidden: Linear,
    norm: BatchNorm,
    dropout: Dropout,
    out: Linear,
}

#[derive(Tree, Clone)]
struct Run {
    net: Net,
    adam: AdamW,
    generator: Generator,
}

impl Run {
    fn new(seed: u64) -> Self {
        tracewright::seed(seed);
        let (norm, dropout) = (BatchNorm::new(), Dropout::new(0.5));
        let net = Net { hidden: Linear::new(4), norm, dropout, out: Linear::new(1) };
        let adam = AdamW::new(Schedule::cosine(0.1, 6).warmup(1)).clip_norm(1.0).accumulate(2);
        Self { net, adam, generator: Generator::current() }
    }

    fn train(&mut self, steps: std::ops::Range<usize>) {
        #[model]
        fn step(net: &mut Net, adam: &mut AdamW, x: &Tensor, y: &Tensor) {
            adam.minimize(net, |net| {
                let hidden = net.norm.forward(&net.hidden.forward(x)).tanh();
                mse_loss(&net.out.forward(&net.dropout.forward(&hidden)), y)
            });
        }

        let data = (sample(&[12, 3], 0), sample(&[12, 1], 1)).cast(DType::F32);
        let batches = Batches::new(data, 4).shuffle(7);
        self.generator.restore();
        let all = (0..).flat_map(|epoch| batches.epoch(epoch));
        for (x, y) in all.take(steps.end).skip(steps.start) {
            step(&mut self.net, &mut self.adam, &x, &y);
        }
        self.generator = Generator::current();
    }
}

#[test]
fn a_resumed_run_equals_an_uninterrupted_one() {
    let mut whole = Run::new(0);
    whole.train(0..10);

    // It stops within an epoch, and between the two batches of a step.
    let (mut first, mut second) = (Run::new(0), Run::new(1));
    first.train(0..5);
    let checkpoint = saved(&first);
    second.load(&checkpoint).unwrap();
    second.train(5..10);
    assert_eq!(bytes(&second), bytes(&whole));

    // A run can also go back, and without the generator's state it goes another way.
    second.load(&checkpoint).unwrap();
    assert_eq!(bytes(&second), bytes(&first));
    second.generator = whole.generator.clone();
    second.train(5..10);
    assert_ne!(bytes(&second.net), bytes(&whole.net));
}

/// This file must load in every later release, so it is never written again.
#[test]
fn a_checkpoint_from_the_first_release_loads() {
    let mut run = Run::new(1);
    run.load("tests/fixtures/checkpoint-0.1.safetensors").unwrap();
    assert_eq!(run.adam.steps().item::<i64>(), 2);
    let leaves = BTreeMap::from_iter(run.leaves());
    assert_eq!(leaves["adam.slots.exp_avg_sq.hidden.weight"].shape(), [4, 3]);
    assert_values(leaves["adam.slots.step.out.bias"], &[2.0]);
    assert_values(leaves["adam.pending"], &[1.0]);
    run.train(5..6);
    assert_eq!(run.adam.steps().item::<i64>(), 3);
}

#[test]
fn every_element_type_and_any_name_comes_back() {
    use DType::*;
    let names = ["", "a.b", "\"quoted\\\"", "\n\0", "ü → ☃", "*", "../x", "{\"dtype\":1}"];
    let dtypes = [F64, F32, F16, BF16, I64, I32, U8, Bool];
    let values = dtypes.map(|dtype| (sample(&[3, 2], 0).t() * 9.0).relu().cast(dtype));
    let tree = (BTreeMap::from_iter(names.into_iter().zip(values)), Tensor::zeros([0, 2]));
    let mut other = tree.map(Tensor::zeros_like);
    other.load(saved(&tree)).unwrap();
    assert_same(&other, &tree);
    assert_eq!(bytes(&other), bytes(&tree));

    assert_refused(BTreeMap::from([("__metadata__", vector(&[]))]).save(scratch()), "is taken");
    let inner = |name| BTreeMap::from([(name, vector(&[]))]);
    let twins = BTreeMap::from([("a", inner("b.c")), ("a.b", inner("c"))]);
    assert_refused(twins.save(scratch()), "\"a.b.c\" is taken");
}

#[test]
fn a_float_keeps_its_type_if_it_has_one() {
    let file = saved(&[(); 4].map(|()| Tensor::from(0.5).cast(DType::BF16)));
    let mut tree =
        (Tensor::zeros([]), Tensor::from(0.0), Param::new(), Param::new().cast(DType::F64));
    tree.load(file).unwrap();
    let dtypes = Vec::from_iter(tree.leaves().iter().map(|(_, leaf)| leaf.dtype()));
    assert_eq!(dtypes, [DType::F32, DType::BF16, DType::BF16, DType::F64]);
    assert!(tree.leaves().iter().all(|(_, leaf)| leaf.item::<f64>() == 0.5));

    let mut number = Tensor::from(0.0);
    number.load(saved(&Tensor::from(0.1))).unwrap();
    assert_eq!((&number * Tensor::ones([1])).to_vec::<f32>(), [0.1]);
}

#[test]
fn a_load_names_every_problem_and_changes_nothing() {
    let ones = |n| Tensor::ones([n]);
    let theirs = [("a", ones(1)), ("b", ones(2)), ("c", Tensor::arange(1)), ("x", ones(1))];
    let file = saved(&(BTreeMap::from(theirs), ones(1), ones(1)));
    let ours = BTreeMap::from(["a", "b", "c", "d", "e"].map(|name| (name, Tensor::zeros([1]))));
    let mut tree = (ours.clone(), Param::new());
    assert_eq!(mismatch(tree.load(file)), ["0.d 0.e", "0.x 2", "0.b 0.c"]);
    assert_same(&tree.0, &ours);
    assert!(!tree.1.is_created());
}

#[test]
fn an_optimiser_loads_only_whole_sets_of_its_own_slots() {
    let mut adam = Adam::new(0.1);
    adam.minimize(&mut vec![vector(&[1.0])], |w| w[0].sum());
    let file = saved(&adam);
    let foreign = "slots.exp_avg.0 slots.exp_avg_sq.0 slots.step.0";
    assert_eq!(mismatch(Sgd::new(0.1).momentum(0.9).load(&file)), ["", foreign, ""]);
    let partial = Weights::open(&file).unwrap().skip("slots.step").unwrap();
    assert_eq!(mismatch(partial.load_into(&mut Adam::new(0.1))), ["slots.step.0", "", ""]);
}

#[test]
fn a_save_that_fails_leaves_the_old_file() {
    let file = saved(&vector(&[1.0]));
    let old = fs::read(&file).unwrap();
    let error = Linear::new(2).save(&file).unwrap_err();
    assert!(
        matches!(error.problem(), FileProblem::Uncreated(paths) if paths == &["weight", "bias"])
    );
    assert_eq!(fs::read(&file).unwrap(), old);

    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("no/such/folder"), Path::new("")] {
        assert!(matches!(().save(path).unwrap_err().problem(), FileProblem::Io(_)));
        assert!(().load(path).is_err());
    }
}

#[test]
fn a_truncated_or_lying_file_is_an_error() {
    let framed = |header: &str, data: &[u8]| {
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
    };
    let entry = |dtype: &str, shape: &str, end: u64, data: &[u8]| {
        let info = format!(r#""dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]"#);
        framed(&format!(r#"{{"":{{{info}}}}}"#), data)
    };
    let (good, path) = (entry("U8", "[2]", 2, &[1, 2]), scratch());
    let mut files: Vec<_> = (0..good.len()).map(|length| good[..length].to_vec()).collect();
    files.extend([
        [&good[..], &[0]].concat(),
        [&u64::MAX.to_le_bytes(), &good[8..]].concat(),
        framed(&"[".repeat(10_000), &[]),
        entry("U8", "[1099511627776]", 1 << 40, &[1, 2]),
        entry("U8", "[1099511627776]", 2, &[1, 2]),
        entry("U8", "[4294967296,4294967296]", 0, &[]),
        entry("U8", "[0,4294967296,4294967296]", 0, &[]),
        entry("U8", "[-2]", 2, &[1, 2]),
        entry("F128", "[2]", 2, &[1, 2]),
        entry("BOOL", "[2]", 2, &[1, 2]),
    ]);
    for file in files {
        fs::write(&path, &file).unwrap();
        let error = State::new().load(&path).unwrap_err();
        assert!(matches!(error.problem(), FileProblem::Malformed(_)), "{error}");
    }
    fs::write(&path, good).unwrap();
    State::new().load(&path).unwrap();
}

#[test]
fn a_file_from_pytorch_loads() {
    let open = || Weights::open("tests/fixtures/pytorch.safetensors").unwrap();
    let mut net = (Linear::new(2), BatchNorm::new());
    assert_eq!(mismatch(open().load_into(&mut net)), ["", "logits shorts", ""]);
    assert_refused(open().read("shorts"), "I16");
    open().skip("logits").unwrap().skip("shorts").unwrap().load_into(&mut net).unwrap();
    let logits = net.1.forward(&net.0.forward(&sample(&[4, 3], 0)));
    assert_same(&logits, &open().read("logits").unwrap());
}

#[test]
fn entries_can_be_changed_before_they_load() -> Result<(), FileError> {
    let (weight, mask) = (sample(&[3, 2], 0), Tensor::ones([1]));
    let file = saved(&BTreeMap::from([("h.0.weight", weight.clone()), ("h.0.mask", mask)]));
    let open = || Weights::open(&file);
    let mut layers = vec![Linear::new(2)];
    let weights = open()?.rename("h.", "")?.skip("*.mask")?.transpose("*.weight")?;
    weights.allow_missing("0.bias").load_into(&mut layers)?;
    assert_same(&layers.leaves()[0].1.t(), &weight);
    assert_eq!(layers.leaves().len(), 1);

    assert_refused(open()?.skip("mask"), "`h.0.mask`, `h.0.weight`");
    assert_refused(open()?.rename("g.", ""), "no name contains `g.`");
    assert_refused(open()?.rename("mask", "weight"), "would both be called");
    assert_refused(open()?.transpose("h"), "cannot transpose \"h.0.mask\"");
    assert_refused(open()?.allow_missing("head").load_into(&mut layers), "matches `head`");
    Ok(())
}
