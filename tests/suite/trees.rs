//! `Tree` and its derive.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

#[derive(Tree)]
struct Layer {
    #[tree(rename = "weight")]
    w: Tensor,
    bias: Option<Tensor>,
    width: usize,
}

#[derive(Tree)]
enum Block<T> {
    Identity,
    Pair(T, Box<Block<T>>),
    Scaled { r#in: T, by: f64 },
}

struct NoTree;

#[derive(Tree)]
struct Net<Marker, const N: usize> {
    layers: [Layer; N],
    block: Block<Tensor>,
    heads: HashMap<String, (Tensor, bool)>,
    marker: PhantomData<Marker>,
}

fn net() -> Net<NoTree, 2> {
    let layer = |salt, bias| Layer { w: sample(&[2, 2], salt), bias, width: 2 };
    let scaled = Block::Scaled { r#in: sample(&[], 4), by: 0.5 };
    Net {
        layers: [layer(0, Some(sample(&[2], 1))), layer(2, None)],
        block: Block::Pair(sample(&[1], 3), Box::new(scaled)),
        heads: ["z", "a", "m"].map(|key| (key.into(), (sample(&[3], 5), true))).into(),
        marker: PhantomData,
    }
}

fn paths(tree: &impl Tree) -> Vec<String> {
    tree.leaves().into_iter().map(|(path, _)| path).collect()
}

#[test]
fn leaves_have_paths_in_a_fixed_order() {
    let expected = "layers.0.weight layers.0.bias layers.1.weight block.0 block.1.in \
                    heads.a.0 heads.m.0 heads.z.0";
    assert_eq!(paths(&net()).join(" "), expected);
    assert!(paths(&Block::<Tensor>::Identity).is_empty());
    assert_eq!(paths(&BTreeMap::from([(10, sample(&[], 0)), (9, sample(&[], 0))])), ["9", "10"]);
}

#[test]
fn map_and_zip_map_keep_host_values() {
    let tripled = net().zip_map(&net().map(|leaf| leaf * 2.0), |a, b| a + b);
    assert_same(&tripled.flatten(), &(net().flatten() * 3.0));
    assert!(
        matches!(&tripled.block, Block::Pair(_, b) if matches!(**b, Block::Scaled { by: 0.5, .. }))
    );
    assert_eq!(tripled.layers[1].width, 2);
}

#[test]
fn zip_map_names_where_structures_differ() {
    let mut other = net();
    other.layers[0].bias = None;
    let words = ["`Some` and `None` at `layers.0.bias`"];
    assert_fails(ErrorKind::Shape, &words, || net().zip_map(&other, |a, _| a.clone()));
    let [a, b] = ["a", "b"].map(|key| BTreeMap::from([(key, sample(&[], 0))]));
    assert_fails(ErrorKind::Shape, &["`a`", "`b`"], || a.zip_map(&b, |a, _| a.clone()));
}

#[test]
fn flatten_and_unflatten_cover_the_float_leaves() {
    let tree = (vector(&[1.0, 2.0]), Tensor::arange(3), vector(&[3.0, 4.0]).reshape([2, 1]));
    assert_values(&tree.flatten(), &[1.0, 2.0, 3.0, 4.0]);
    let other = tree.unflatten(&vector(&[5.0, 6.0, 7.0, 8.0]));
    assert_same(
        &other,
        &(vector(&[5.0, 6.0]), Tensor::arange(3), vector(&[7.0, 8.0]).unsqueeze(1)),
    );
    assert_fails(ErrorKind::Shape, &["[4]", "[3]"], || tree.unflatten(&sample(&[3], 0)));
    let cast = tree.cast(DType::F32);
    assert_eq!([cast.0.dtype(), cast.1.dtype()], [DType::F32, DType::I64]);
}

#[test]
fn the_norm_has_a_gradient_even_at_zero() {
    let tree = (vector(&[3.0]), vec![vector(&[0.0, 4.0])]);
    assert_values(&tree.norm(), &[5.0]);
    assert_same(&grad(Tree::norm, &tree), &tree.map(|leaf| leaf / 5.0));
    let zeros = tree.map(Tensor::zeros_like);
    assert_same(&value_and_grad(Tree::norm, &zeros), &(sample(&[], 0) * 0.0, zeros));
    assert_values(&().norm(), &[0.0]);
}

#[derive(Clone, PartialEq)]
struct Settings {
    power: i32,
}

#[derive(Tree)]
struct Masked {
    w: Tensor,
    #[tree(skip)]
    mask: Tensor,
    #[tree(skip)]
    settings: Settings,
}

#[model]
fn masked_sum(m: &Masked) -> Tensor {
    (m.w.powi(m.settings.power) * m.mask).sum()
}

#[test]
fn skipped_fields_are_hidden_but_never_stale() {
    on_both_paths(|| {
        let mut m = Masked {
            w: vector(&[2.0, 3.0]),
            mask: vector(&[1.0, 0.0]),
            settings: Settings { power: 1 },
        };
        assert_eq!(paths(&m), ["w"]);
        assert_values(&m.map(|leaf| leaf * 9.0).mask, &[1.0, 0.0]);
        assert_values(&masked_sum(&m), &[2.0]);
        m.mask = vector(&[0.0, 1.0]);
        assert_values(&masked_sum(&m), &[3.0]);
        m.settings.power = 2;
        assert_values(&masked_sum(&m), &[9.0]);
        let gradient = masked_sum::grad(&m);
        assert_values(&gradient.w, &[0.0, 6.0]);
        assert_values(&gradient.mask, &[0.0, 1.0]);
    });
}
