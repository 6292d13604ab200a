//! Recorded steps: what they cost, and that they can be told from launched ones by nothing else.

use tracewright::ErrorKind;

use super::*;
use crate::expect::assert_fails;

type Net = [Linear; 2];

fn forward(net: &Net, x: &Tensor) -> Tensor {
    net[1].forward(&Dropout::new(0.25).forward(&net[0].forward(x).tanh()))
}

#[model]
fn regress(net: &mut Net, adam: &mut Adam, x: &Tensor) -> Tensor {
    adam.minimize(net, |net| forward(net, x).square().mean())
}

#[model]
fn classify(net: &mut Net, adam: &mut Adam, x: &Tensor, y: &Tensor) -> Tensor {
    adam.minimize(net, |net| cross_entropy(&forward(net, x), y))
}

fn start(device: Device) -> (Net, Adam) {
    seed(0);
    ([Linear::new(96), Linear::new(5)].to(device), Adam::new(Schedule::cosine(1e-2, 30).warmup(5)))
}

fn batch(rows: usize, device: Device) -> Tensor {
    Tensor::rand([rows, 48]).to(device)
}

/// The counts of the first step that is a replay. Another test may end a recording at any time, by
/// needing more memory.
fn until_replayed(mut step: impl FnMut()) -> Counts {
    (0..1000).map(|_| counted(&mut step).1).find(|counts| counts.replays > 0).expect("a replay")
}

#[test]
fn a_step_becomes_one_replay_between_two_copies_and_never_waits() {
    let (mut net, mut adam) = start(gpu());
    let counts = until_replayed(|| _ = regress(&mut net, &mut adam, &batch(64, gpu())));
    // This thread's turn may also have freed another test's recording.
    assert_eq!(counts, Counts { launches: 2, replays: 1, syncs: 0, ..counts });
}

#[test]
fn replays_see_new_batches_seeds_and_rates_and_leave_old_results_alone() {
    let run = |device| {
        let ((mut net, mut adam), mut kept) = (start(device), Vec::new());
        let step = |index| {
            // The clone shares the parameters, which must then move.
            kept.extend((index % 11 == 10).then(|| net.clone()));
            regress(&mut net, &mut adam, &batch(65, device))
        };
        let (losses, counts) = counted(|| Vec::from_iter((0..30).map(step)));
        assert!(device == Device::cpu() || counts.replays > 0);
        (Tensor::stack(losses, 0), kept, net)
    };
    assert_near(&run(gpu()), &run(Device::cpu()), 1e-4);
}

#[test]
fn a_replay_that_fails_changes_nothing_and_the_next_one_works() {
    let ((mut net, mut adam), labels) = (start(gpu()), (Tensor::arange(66) % 5).to(gpu()));
    let counts =
        until_replayed(|| _ = classify(&mut net, &mut adam, &batch(66, gpu()), &(&labels + 0)));
    assert_eq!(counts.syncs, 1);
    let (before, bad) = ((net.clone(), adam.clone()).to(Device::cpu()), labels.set_at(17, 5));
    assert_fails(ErrorKind::Index, &["5"], || {
        classify(&mut net, &mut adam, &batch(66, gpu()), &bad)
    });
    assert_near(&(net.clone(), adam.clone()), &before, 0.0);
    classify(&mut net, &mut adam, &batch(66, gpu()), &labels);
    assert!(
        (Tree::flatten(&net).to(Device::cpu()) - Tree::flatten(&before.0))
            .abs()
            .max()
            .item::<f32>()
            > 1e-5
    );
}

#[test]
fn threads_and_models_may_take_turns_with_one_plan() {
    let run = |device, rows| {
        let mut both = [start(device), start(device)];
        for turn in 0..12 {
            let (net, adam) = &mut both[turn / 3 % 2];
            regress(net, adam, &batch(rows, device));
        }
        both.map(|(net, _)| net)
    };
    std::thread::scope(|scope| {
        for rows in [67, 67, 67, 300] {
            scope.spawn(move || assert_near(&run(gpu(), rows), &run(Device::cpu(), rows), 1e-4));
        }
    });
}

#[test]
fn only_a_large_body_under_a_condition_makes_the_host_wait() {
    #[model]
    fn halved_if_large(x: &Tensor) -> Tensor {
        if x.sum() > 1.0 { 0.5 * x } else { x.clone() }
    }

    for (length, syncs) in [(100, 0), (100_000, 1)] {
        let x = Tensor::ones([length]).to(gpu());
        let (y, counts) = counted(|| halved_if_large(&x));
        assert_eq!((y.max().item::<f32>(), counts.syncs), (0.5, syncs));
    }
}

#[test]
fn a_recording_lets_go_of_weights_that_are_dropped() {
    #[model]
    fn loss(net: &Net, x: &Tensor) -> Tensor {
        forward(net, x).log_softmax(-1).sum()
    }

    // Another test's turn may be the one that frees it, and counts are by thread.
    if std::env::var_os("TEST_ALONE").is_none() {
        return assert_eq!(passed_with(("TEST_ALONE", "1"), ["a_recording_lets_go"]), 1);
    }
    let ((net, _), x) = (start(gpu()), batch(512, gpu()));
    assert!(counted(|| (0..4).for_each(|_| drop(loss(&net, &x)))).1.replays > 0);
    assert_eq!(counted(|| &x + &x).1.forgotten, 0);
    drop(net);
    assert_eq!(counted(|| &x + &x).1.forgotten, 1);
}
