//! `#[model]`: its syntax, its arguments, and what it writes back.

use std::collections::BTreeSet;

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

#[derive(Tree, Clone)]
struct Affine {
    scale: Tensor,
    shift: Tensor,
}

impl Affine {
    #[model]
    fn forward(&self, x: &Tensor) -> Tensor {
        let parts = vec![self.scale * x, -self.shift];
        parts.into_iter().reduce(|a, b| a - b).unwrap()
    }

    #[model]
    fn nudge(&mut self, by: &Tensor) {
        self.shift += by;
    }

    #[model]
    fn doubled(mut self) -> Self {
        self.scale *= 2.0;
        self
    }

    #[model(bare)]
    fn square(x: &Tensor) -> Tensor {
        x * x
    }
}

trait Module: Tree {
    fn forward(&self, x: &Tensor) -> Tensor;

    #[model]
    fn twice(&self, x: &Tensor) -> Tensor {
        self.forward(&self.forward(x))
    }
}

impl Module for Affine {
    #[model]
    fn forward(&self, x: &Tensor) -> Tensor {
        Affine::forward(self, x) + 100.0
    }
}

fn affine() -> Affine {
    Affine { scale: vector(&[2.0, 3.0]), shift: vector(&[1.0, -1.0]) }
}

#[test]
fn methods_take_self_in_every_way() {
    on_both_paths(|| {
        let (mut layer, x) = (affine(), vector(&[1.0, 1.0]));
        assert_values(&layer.forward(&x), &[3.0, 2.0]);
        assert_values(&Module::forward(&layer, &x), &[103.0, 102.0]);
        assert_values(&layer.twice(&x), &[307.0, 405.0]);
        layer.nudge(&x);
        assert_values(&layer.doubled().forward(&x), &[6.0, 6.0]);
        assert_values(&Affine::square(&vector(&[3.0])), &[9.0]);
    });
}

#[test]
fn arguments_come_in_many_forms() {
    #[model]
    fn mix(
        parts: &[Tensor],
        mask: Option<&Tensor>,
        how: &str,
        (a, mut b): (Tensor, f64),
    ) -> Tensor {
        b += 1.0;
        let joined = if how == "add" { parts[0] + parts[1] } else { parts[0] * parts[1] };
        match mask {
            Some(mask) => joined * mask + a * b,
            None => joined + a * b,
        }
    }

    on_both_paths(|| {
        let (parts, one) = ([vector(&[2.0]), vector(&[5.0])], || vector(&[1.0]));
        assert_values(&mix(&parts, None, "add", (one(), 1.0)), &[9.0]);
        assert_values(&mix(&parts, None, "mul", (one(), 1.0)), &[12.0]);
        assert_values(&mix(&parts, Some(&vector(&[0.5])), "mul", (one(), 2.0)), &[8.0]);
    });
}

#[test]
fn comparisons_give_masks() {
    #[model]
    fn masks(x: &Tensor, y: Tensor) -> [Tensor; 7] {
        [x < y, x <= 2.0, 2 > x, y >= x, x == 2, x + 0.0 != y, (x > 1.0) & !(x > 2.0)]
    }

    let masks = masks(&vector(&[1.0, 2.0, 3.0]), vector(&[2.0]));
    let bits = masks.map(|mask| mask.to_vec::<u8>());
    assert_eq!(bits, [[1, 0, 0], [1, 1, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 1, 0]]);
}

#[test]
fn host_code_keeps_its_meaning() {
    struct Unique(u8);

    impl std::ops::Add for Unique {
        type Output = u8;

        fn add(self, other: Self) -> u8 {
            self.0 + other.0
        }
    }

    #[model(inline)]
    fn host_only(words: &[&str], each: impl Fn(usize) -> usize) -> Option<String> {
        const WIDTH: usize = 2;
        let (mut counts, mut text) = ([0; WIDTH + 1], String::new());
        'words: for word in words {
            let mut n = word.len();
            while n > WIDTH && *word != "stop" {
                n -= WIDTH;
            }
            if let Some(first) = word.chars().next()
                && first == 's'
            {
                break 'words;
            }
            counts[n] += each(n) << 1;
            text = text + word;
        }
        let (a, b) = (Unique(1), Unique(2));
        let unique = host! { a + b };
        let set = |items: [u8; 2]| BTreeSet::from(items);
        let shared = (&set([1, 2]) & &set([2, 3])).first().copied()?;
        (counts[..] != [0; 3] && -1.5 < 0.0)
            .then(|| format!("{text} {counts:?} {}", unique * shared))
    }

    assert_eq!(host_only(&["a", "bcde", "stop", "x"], |n| n).as_deref(), Some("abcde [0, 2, 4] 6"));
}

#[test]
fn shapes_are_checked_and_bound() {
    const WIDTH: usize = 3;

    #[model]
    fn scaled(#[shape(rows, WIDTH, _)] x: &Tensor, #[shape(rows, rows)] w: &Tensor) -> Tensor {
        (x.sum() + w.sum()) / rows as f64
    }

    let call = |x: &[usize], w: &[usize]| scaled(&Tensor::ones(x), &Tensor::ones(w));
    assert_values(&call(&[2, 3, 5], &[2, 2]), &[17.0]);
    let wanted = "`x` must have the shape [rows, 3, _], but has";
    assert_fails(ErrorKind::Shape, &[wanted, "[2, 4, 5]"], || call(&[2, 4, 5], &[2, 2]));
    assert_fails(ErrorKind::Shape, &[wanted, "[2, 3]"], || call(&[2, 3], &[2, 2]));
    let words = ["`rows` is 2 as in `x` of shape [2, 3, 5], but has [2, 4]"];
    assert_fails(ErrorKind::Shape, &words, || call(&[2, 3, 5], &[2, 4]));
}

#[test]
fn weak_numbers_stay_weak_through_a_model() {
    #[model]
    fn third(x: &Tensor) -> Tensor {
        x / 3.0
    }

    on_both_paths(|| {
        let y = third(&Tensor::from(1.0));
        assert_eq!(y.item::<f64>(), 1.0 / 3.0);
        assert_eq!((y + Tensor::ones([1])).dtype(), DType::F32);
    });
}

#[test]
fn mutable_arguments_are_written_back() {
    #[model]
    fn shuffle(a: &mut Tensor, b: &mut [Tensor], kept: &Tensor, total: &mut Tensor) -> Tensor {
        let old = a.clone();
        std::mem::swap(a, &mut b[0]);
        b[1] = Tensor::concat([&b[1], kept], 0);
        *total += a.sum();
        old
    }

    on_both_paths(|| {
        let (mut a, mut total) = (vector(&[1.0]), Tensor::from(0.0));
        let mut b = vec![vector(&[2.0]), vector(&[3.0]), vector(&[4.0])];
        let (before, kept) = (a.clone(), b[0].clone());
        assert_values(&shuffle(&mut a, &mut b, &kept, &mut total), &[1.0]);
        assert_values(&a, &[2.0]);
        assert_values(&shuffle(&mut a, &mut b, &kept, &mut total), &[2.0]);
        assert_same(&b, &vec![vector(&[2.0]), vector(&[3.0, 2.0, 2.0]), vector(&[4.0])]);
        assert_values(&total, &[3.0]);
        assert_same(&(before, kept), &(vector(&[1.0]), vector(&[2.0])));
    });
}

#[test]
fn a_nested_model_writes_back_too() {
    #[model]
    fn nudge_twice(layer: &mut Affine, by: &Tensor) {
        layer.nudge(by);
        layer.nudge(by);
    }

    on_both_paths(|| {
        let mut layer = affine();
        let snapshot = layer.clone();
        nudge_twice(&mut layer, &vector(&[1.0, 2.0]));
        assert_values(&layer.shift, &[3.0, 3.0]);
        assert_same(&snapshot, &affine());
    });
}

#[test]
fn host_data_cannot_be_written_back() {
    #[derive(Tree)]
    struct Log {
        calls: usize,
        seen: Vec<Tensor>,
    }

    #[model]
    fn note(log: &mut Log, x: &Tensor, count: bool) {
        if count { log.calls += 1 } else { log.seen.push(x.clone()) }
    }

    let (mut log, x) = (Log { calls: 0, seen: Vec::new() }, vector(&[1.0]));
    assert_fails(ErrorKind::Trace, &["`log.calls` from 0 to 1"], || note(&mut log, &x, true));
    assert_fails(ErrorKind::Trace, &["`log.seen` from length 0"], || note(&mut log, &x, false));
    assert_eq!((log.calls, log.seen.len()), (0, 0));
}

#[test]
fn a_graph_prints_as_text() {
    #[model]
    fn decay(rate: &Tensor, xs: &Tensor) -> Tensor {
        let mut level = Tensor::from(0.0);
        for x in scan(xs) {
            level = rate * level + x;
        }
        level
    }

    let graph = decay::graph(&Tensor::ones([]), &Tensor::ones([5]));
    let expected = "\
graph(%0: f32[], %1: f32[5]) {
  %2: i64[], %3: f32[] = loop %4: i64[] in 0..5 {
    carry %5: f32[] = 0.0
    read %6: f32[] in %1
    %7: f32[] = mul(%0, %5)
    %8: f32[] = add(%7, %6)
    next (%8)
  }
  return %3
}";
    assert_eq!(graph.to_string(), expected);
    assert!(graph.gradient().optimised().to_string().contains("reversed"));
}
