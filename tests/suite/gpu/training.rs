//! Whole training runs, against the CPU's.

use super::*;

#[derive(Tree, Clone)]
struct Net {
    table: Embedding,
    conv: Conv1d,
    norm: BatchNorm,
    lstm: Lstm,
    out: Linear,
}

impl Net {
    fn new() -> Self {
        let (table, conv) = (Embedding::new(50, 8), Conv1d::new(12, 3).padding(1).no_bias());
        Self { table, conv, norm: BatchNorm::new(), lstm: Lstm::new(32), out: Linear::new(3) }
    }

    fn forward(&self, ids: &Tensor) -> Tensor {
        let x = self.norm.forward(&self.conv.forward(&self.table.forward(ids).t())).relu();
        self.out.forward(&self.lstm.forward(&x.permute([2, 0, 1])).0.mean_axis(0))
    }
}

#[model]
fn step(net: &mut Net, sgd: &mut Sgd, ids: &Tensor) -> Tensor {
    sgd.minimize(net, |net| cross_entropy(&net.forward(ids), &(ids.at((.., 0)) % 3)))
}

fn start(device: Device) -> (Net, Sgd) {
    seed(0);
    (Net::new(), Sgd::new(0.5).momentum(0.9).clip_norm(1.0)).to(device)
}

fn train((net, sgd): &mut (Net, Sgd), steps: usize, device: Device) -> Tensor {
    let ids = (Tensor::arange(96).square() % 47).reshape([16, 6]).to(device);
    Tensor::stack((0..steps).map(|_| step(net, sgd, &ids)), 0)
}

#[test]
fn a_run_follows_the_cpu_and_resumes_from_its_file_on_either() {
    let ([mut there, mut here], folder) =
        ([gpu(), Device::cpu()].map(start), tempfile::tempdir().unwrap());
    let losses = train(&mut there, 20, gpu());
    assert_near(&losses, &train(&mut here, 20, Device::cpu()), 1e-3);
    assert!(losses.at(-1).item::<f32>() < 0.7 * losses.at(0).item::<f32>(), "{losses}");
    assert_near(&there.0.norm.running_var.value(), &here.0.norm.running_var.value(), 1e-3);

    let path = folder.path().join("run.safetensors");
    there.save(&path).unwrap();
    let want = train(&mut there, 3, gpu());
    for (device, tolerance) in [(gpu(), 0.0), (Device::cpu(), 1e-4)] {
        let mut resumed = start(device);
        resumed.load(&path).unwrap();
        assert_near(&train(&mut resumed, 3, device), &want, tolerance);
    }
}

#[test]
fn what_recomputation_cannot_fit_waits_on_the_host() {
    #[model]
    fn step(layers: &mut Vec<Linear>, sgd: &mut Sgd, x: &Tensor) -> Tensor {
        sgd.minimize(layers, |layers| {
            layers.iter().fold(x.clone(), |x, layer| layer.forward(&x).tanh() + x).square().mean()
        })
    }

    let train = |device: Device| {
        seed(0);
        let start = (Vec::from_iter((0..24).map(|_| Linear::new(8))), Sgd::new(1e-3));
        let ((mut layers, mut sgd), x) = (start, Tensor::randn([512, 8])).to(device);
        ([(); 3].map(|()| step(&mut layers, &mut sgd, &x)), layers)
    };
    let error = catch(|| memory_limit(1, || train(gpu()))).err().unwrap();
    let least: usize = error.message().rsplit(' ').next().unwrap().parse().unwrap();
    let ((got, plans), counts) = counted(|| report(|| memory_limit(least, || train(gpu()))));
    let plan = plans.last().unwrap();
    assert!(plan.peak_bytes == least && plan.offloaded_bytes > least, "{plan}");
    assert!(counts.syncs >= 3 * 20 && counts.replays == 0, "{counts:?}");
    assert_near(&got, &train(Device::cpu()), 1e-4);
}
