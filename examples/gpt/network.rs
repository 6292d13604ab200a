//! GPT-2, with the field names of Hugging Face's files.

use std::path::Path;

use tracewright::prelude::*;

const LAYERS: usize = 6;
const HEADS: usize = 12;
const WIDTH: usize = 768;
const VOCABULARY: usize = 50_257;
pub const CONTEXT: usize = 1024;

/// One layer's keys and values, `[1, heads, capacity, _]`. Its shape is fixed, and so is the plan
/// that reads it.
#[derive(Tree, Clone)]
pub struct Cache {
    keys: Tensor,
    values: Tensor,
}

impl Cache {
    /// An empty cache for each layer, with room for `capacity` tokens.
    pub fn for_layers(capacity: usize) -> Vec<Self> {
        let zeros = || Tensor::zeros([1, HEADS, capacity, WIDTH / HEADS]);
        (0..LAYERS).map(|_| Self { keys: zeros(), values: zeros() }).collect()
    }

    /// Stores the keys and values of new tokens, each of which attends to itself and all before it.
    fn attend(&mut self, [q, k, v]: [Tensor; 3], positions: &Tensor) -> Tensor {
        self.keys = self.keys.set_at((.., .., positions), k);
        self.values = self.values.set_at((.., .., positions), v);
        let visible = Tensor::arange(self.keys.dim(2)).le(positions.unsqueeze(1));
        attention(&q, &self.keys, &self.values, &Attend::all().mask(&visible))
    }
}

#[derive(Tree, Clone)]
struct Attention {
    c_attn: Linear,
    c_proj: Linear,
}

#[derive(Tree, Clone)]
struct Mlp {
    c_fc: Linear,
    c_proj: Linear,
}

#[derive(Tree, Clone)]
struct Block {
    ln_1: LayerNorm,
    attn: Attention,
    ln_2: LayerNorm,
    mlp: Mlp,
}

impl Block {
    fn new() -> Self {
        Self {
            ln_1: LayerNorm::new(),
            attn: Attention { c_attn: Linear::new(3 * WIDTH), c_proj: Linear::new(WIDTH) },
            ln_2: LayerNorm::new(),
            mlp: Mlp { c_fc: Linear::new(4 * WIDTH), c_proj: Linear::new(WIDTH) },
        }
    }

    /// `attend` takes the queries, keys and values, each `[batch, heads, length, _]`.
    fn forward(&self, x: &Tensor, attend: impl FnOnce([Tensor; 3]) -> Tensor) -> Tensor {
        let by_head =
            |t: Tensor| t.reshape([x.dim(0), x.dim(1), HEADS, WIDTH / HEADS]).transpose(1, 2);
        let qkv = self.attn.c_attn.forward(&self.ln_1.forward(x)).split_even(-1).map(by_head);
        let x = x + self.attn.c_proj.forward(&attend(qkv).transpose(1, 2).flatten(2, 3));
        let hidden = self.mlp.c_fc.forward(&self.ln_2.forward(&x)).gelu_tanh();
        x + self.mlp.c_proj.forward(&hidden)
    }
}

#[derive(Tree, Clone)]
pub struct Gpt {
    pub wte: Embedding,
    wpe: Embedding,
    h: Vec<Block>,
    ln_f: LayerNorm,
}

impl Gpt {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let mut gpt = Self {
            wte: Embedding::new(VOCABULARY, WIDTH),
            wpe: Embedding::new(CONTEXT, WIDTH),
            h: (0..LAYERS).map(|_| Block::new()).collect(),
            ln_f: LayerNorm::new(),
        };
        // The file holds each causal mask as `attn.bias`, and its matrices as `[inputs, outputs]`.
        let weights = Weights::open(path)?.rename("transformer.", "")?.skip("h.*.attn.bias")?;
        weights.transpose("h.*.c_*.weight")?.load_into(&mut gpt)?;
        Ok(gpt)
    }

    /// At each position of each row, the logits of the next token.
    #[model]
    pub fn forward(&self, #[shape(_, length)] tokens: &Tensor) -> Tensor {
        let mut x = self.wte.forward(tokens) + self.wpe.forward(&Tensor::arange(length));
        for block in &self.h {
            x = block.forward(&x, |[q, k, v]| attention(&q, &k, &v, &Attend::causal()));
        }
        self.logits(&x)
    }

    /// Adds `tokens` to the caches from position `start`, and returns the logits of the next one.
    #[model]
    pub fn extend(
        &self,
        caches: &mut Vec<Cache>,
        #[shape(length)] tokens: &Tensor,
        start: &Tensor,
    ) -> Tensor {
        let positions = start + Tensor::arange(length);
        let mut x = (self.wte.forward(tokens) + self.wpe.forward(&positions)).unsqueeze(0);
        for (block, cache) in self.h.iter().zip(caches) {
            x = block.forward(&x, |qkv| cache.attend(qkv, &positions));
        }
        self.logits(&x.at((0, -1)))
    }

    /// The output layer is tied to the token embedding.
    fn logits(&self, x: &Tensor) -> Tensor {
        self.ln_f.forward(x).matmul(self.wte.table().t())
    }
}
