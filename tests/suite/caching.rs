//! When a model is traced again, what a warm call costs, and random draws.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::HashSet;

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

thread_local! {
    static TRACES: Cell<usize> = const { Cell::new(0) };
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: Every request goes unchanged to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: The caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: The caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The allocations of one call of `f`, once it is warm.
fn allocations<R>(mut f: impl FnMut() -> R) -> usize {
    (0..3).for_each(|_| drop(f()));
    let before = ALLOCATIONS.get();
    drop(f());
    ALLOCATIONS.get() - before
}

fn note_trace() {
    TRACES.set(TRACES.get() + 1);
}

#[test]
fn the_key_has_host_values_shapes_and_types_but_not_tensor_values() {
    #[model]
    fn shift(x: &Tensor, t: usize) -> Tensor {
        note_trace();
        x + t as f64
    }

    let call = |x: Tensor, t| (shift(&x, t).to_vec::<f64>(), TRACES.get());
    assert_eq!(call(vector(&[1.0]), 8), (vec![9.0], 1));
    assert_eq!(call(vector(&[1.0]), 4), (vec![5.0], 2));
    assert_eq!(call(vector(&[2.0]), 8), (vec![10.0], 2));
    assert_eq!(call(vector(&[2.0, 3.0]), 8), (vec![10.0, 11.0], 3));
    assert_eq!(call(Tensor::ones([1]), 8), (vec![9.0], 4));
    assert_eq!(call(Tensor::from(0.5), 8), (vec![8.5], 5));
    assert_eq!(call(Tensor::from(1.5), 8), (vec![9.5], 5));
    assert_eq!(call(Tensor::from(1.5).cast(DType::F64), 8), (vec![9.5], 6));
}

#[test]
fn host_values_are_compared_exactly() {
    #[model]
    fn describe(x: f64, a: &str, b: &str, list: &[Option<bool>]) -> String {
        format!("{x:?} {a:?} {b:?} {list:?}")
    }

    for (a, b) in [("ab", ""), ("a", "b"), ("\0a", "b"), ("12345678", "9"), ("123456789", "")] {
        for (x, list) in [(0.0, &[None][..]), (-0.0, &[None]), (0.0, &[Some(false)]), (0.0, &[])] {
            assert_eq!(describe(x, a, b, list), format!("{x:?} {a:?} {b:?} {list:?}"));
        }
    }
}

#[test]
fn each_instantiation_is_a_model_of_its_own() {
    #[model]
    fn size<T, const N: usize>(x: &Tensor, tree: &impl Tree) -> Tensor {
        x * (size_of::<T>() * N + size_of_val(tree)) as f64
    }

    let one = vector(&[1.0]);
    assert_values(&size::<u8, 1>(&one, &0_u8), &[2.0]);
    assert_values(&size::<u32, 1>(&one, &0_u8), &[5.0]);
    assert_values(&size::<u32, 2>(&one, &0_u8), &[9.0]);
    assert_values(&size::<u32, 2>(&one, &0_u16), &[10.0]);
    assert_values(&size::grad::<u32, 2>(&one.sum(), &0_u16), &[10.0]);
}

#[test]
fn what_a_closure_captures_is_never_stale() {
    let slope =
        |host: f64, tensor: Tensor| grad(move |x| (x * host * &tensor).sum(), &vector(&[1.0]));
    on_both_paths(|| {
        assert_values(&slope(2.0, vector(&[3.0])), &[6.0]);
        assert_values(&slope(2.0, vector(&[5.0])), &[10.0]);
        assert_values(&slope(4.0, vector(&[5.0])), &[20.0]);
        assert_values(&slope(2.0, Tensor::from(7.0)), &[14.0]);
        assert_values(&slope(2.0, Tensor::from(8.0)), &[16.0]);
    });
}

#[test]
fn threads_share_one_plan() {
    #[model]
    fn total(xs: &Tensor, sum: &mut Tensor) {
        note_trace();
        for x in scan(xs) {
            *sum += x;
        }
    }

    let zero = vector(&[0.0]);
    total(&vector(&[1.0, 2.0]), &mut zero.clone());
    std::thread::scope(|threads| {
        for id in 0..4 {
            let mut sum = zero.clone();
            threads.spawn(move || {
                (0..200).for_each(|_| total(&vector(&[id.into(), 1.0]), &mut sum));
                assert_values(&sum, &[200.0 * f64::from(id + 1)]);
                assert_eq!(TRACES.get(), 0);
            });
        }
    });
    assert_values(&zero, &[0.0]);
}

#[test]
fn a_warm_step_allocates_only_its_results() {
    #[model]
    fn quiet_step(layers: &mut Vec<Tensor>, adam: &mut Adam, xs: &Tensor) {
        step(layers, adam, xs);
    }

    #[model]
    fn step(layers: &mut Vec<Tensor>, adam: &mut Adam, xs: &Tensor) -> Tensor {
        adam.minimize(layers, |layers| {
            let mut h = Tensor::randn([2, 4]);
            for x in scan(xs) {
                h = layers.iter().fold(h + x, |h, w| h.matmul(w).tanh());
            }
            h.sum()
        })
    }

    let (mut layers, xs) = (vec![Tensor::eye(4); 5], Tensor::ones([6, 2, 4]));
    let mut adam = Adam::new(0.01);
    assert_eq!(allocations(|| quiet_step(&mut layers, &mut adam, &xs)), 0);
    let one_tensor = allocations(|| Tensor::from_vec(vec![0.0_f32], []));
    assert!(allocations(|| step(&mut layers, &mut adam, &xs)) <= one_tensor);
}

#[model]
fn draws() -> (Tensor, Tensor) {
    let mut rows = Stack::new();
    for _ in scan(0..10) {
        for _ in scan(0..3) {
            rows.push(Tensor::concat([Tensor::randn([2]), Tensor::randn([2])], 0));
        }
    }
    (rows.finish(), Tensor::randn([2]))
}

#[test]
fn every_draw_step_and_call_gets_new_numbers() {
    on_both_paths(|| {
        seed(1);
        let numbers = (draws(), draws()).flatten().to_vec::<f32>();
        assert_eq!(numbers.iter().map(|x| x.to_bits()).collect::<HashSet<_>>().len(), 244);
        seed(1);
        assert_eq!((draws(), draws()).flatten().to_vec::<f32>(), numbers);
    });
}

#[test]
fn a_gradient_sees_the_draws_of_its_forward_pass() {
    let noisy = |x: &Tensor| {
        let noise = x.rand_like();
        ((x * &noise).sum(), noise)
    };
    let ((_, noise), slope) = value_and_grad(noisy, &sample(&[4], 0));
    assert_same(&slope, &noise);
    assert_ne!(grad(noisy, &sample(&[4], 0)).to_vec::<f64>(), noise.to_vec::<f64>());
}

#[test]
fn a_model_that_draws_nothing_leaves_the_generator_alone() {
    #[model]
    fn double(x: &Tensor, reseed: bool) -> Tensor {
        if reseed {
            seed(0);
        }
        x * 2.0
    }

    let after = |between: &dyn Fn()| {
        seed(5);
        between();
        Tensor::rand([3])
    };
    assert_same(&after(&|| drop(double(&vector(&[1.0]), false))), &after(&|| ()));
    assert_fails(ErrorKind::Trace, &["`seed`"], || double(&vector(&[1.0]), true));
}
