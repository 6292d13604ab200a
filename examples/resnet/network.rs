//! ResNet-18. The fields have the names of PyTorch's, so that its files load unchanged.

use tracewright::prelude::*;

fn conv(outputs: usize, kernel: usize, stride: usize) -> Conv2d {
    Conv2d::new(outputs, kernel).stride(stride).padding(kernel / 2).no_bias()
}

#[derive(Tree, Clone)]
struct Block {
    conv1: Conv2d,
    bn1: BatchNorm,
    conv2: Conv2d,
    bn2: BatchNorm,
    downsample: Option<(Conv2d, BatchNorm)>,
}

impl Block {
    fn new(channels: usize, stride: usize) -> Self {
        Self {
            conv1: conv(channels, 3, stride),
            bn1: BatchNorm::new(),
            conv2: conv(channels, 3, 1),
            bn2: BatchNorm::new(),
            downsample: (stride > 1).then(|| (conv(channels, 1, stride), BatchNorm::new())),
        }
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        let shortcut = match &self.downsample {
            Some((conv, norm)) => norm.forward(&conv.forward(x)),
            None => x.clone(),
        };
        let y = self.bn1.forward(&self.conv1.forward(x)).relu();
        (self.bn2.forward(&self.conv2.forward(&y)) + shortcut).relu()
    }
}

#[derive(Tree, Clone)]
pub struct ResNet {
    conv1: Conv2d,
    bn1: BatchNorm,
    layer1: [Block; 2],
    layer2: [Block; 2],
    layer3: [Block; 2],
    layer4: [Block; 2],
    pub fc: Linear,
}

impl ResNet {
    pub fn new(classes: usize) -> Self {
        let stage = |channels, stride| [Block::new(channels, stride), Block::new(channels, 1)];
        Self {
            conv1: conv(64, 7, 2),
            bn1: BatchNorm::new(),
            layer1: stage(64, 1),
            layer2: stage(128, 2),
            layer3: stage(256, 2),
            layer4: stage(512, 2),
            fc: Linear::new(classes),
        }
    }

    #[model]
    pub fn forward(&self, #[shape(_, 3, _, _)] images: &Tensor) -> Tensor {
        let x = self.bn1.forward(&self.conv1.forward(images)).relu();
        let x = x.max_pool(3, &Window::new().stride(2).padding(1));
        let blocks = [&self.layer1, &self.layer2, &self.layer3, &self.layer4].into_iter().flatten();
        self.fc.forward(&blocks.fold(x, |x, block| block.forward(&x)).mean_axis([2, 3]))
    }
}
