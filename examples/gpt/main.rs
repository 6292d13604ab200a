//! Loads DistilGPT-2, checks it against PyTorch, fine-tunes it on a text file, and writes with it.
//!
//!     cargo run --release --features pretrained-examples --example gpt -- [--text FILE] [--prompt TEXT]
//!
//! The default weights are Hugging Face's, under the Apache-2.0 licence.

mod network;
#[path = "../pretrained/mod.rs"]
mod pretrained;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use argh::FromArgs;
use indicatif::{ProgressFinish, ProgressIterator};
use tiktoken_rs::CoreBPE;
use tracewright::prelude::*;

use network::{CONTEXT, Cache, Gpt};

const TEST_PROMPT: &str = "The keeper of the lighthouse wrote in his log that";
/// The number of tokens that a training step predicts.
const WINDOW: usize = 64;

/// Checks DistilGPT-2 against PyTorch, fine-tunes it, and continues a prompt.
#[derive(FromArgs)]
struct Options {
    /// a name on Hugging Face, or a folder with model.safetensors (default: distilbert/distilgpt2)
    #[argh(option, default = "\"distilbert/distilgpt2\".into()")]
    model: String,
    /// skip the comparison with PyTorch, which holds only for the default weights
    #[argh(switch)]
    no_compare: bool,
    /// the text to learn from (default: a week of an invented lighthouse log)
    #[argh(option)]
    text: Option<PathBuf>,
    /// the number of training steps (default: 12)
    #[argh(option, default = "12")]
    steps: usize,
    /// the text to continue (default: "Monday. Wind")
    #[argh(option, default = "\"Monday. Wind\".into()")]
    prompt: String,
    /// the number of tokens to write (default: 32)
    #[argh(option, default = "32")]
    tokens: usize,
}

#[model]
fn loss(gpt: &Gpt, windows: &Tensor) -> Tensor {
    let logits = gpt.forward(&windows.at((.., ..-1)));
    cross_entropy(&logits.flatten(0, 1), &windows.at((.., 1..)).flatten(0, 1))
}

#[model]
fn train_step(gpt: &mut Gpt, adam: &mut AdamW, windows: &Tensor) -> Tensor {
    adam.minimize(gpt, |gpt| loss(gpt, windows))
}

/// How often `next_token` was traced: a model's body runs at no other time.
static TRACES: AtomicUsize = AtomicUsize::new(0);

/// The likeliest token after `tokens`. `start` is a tensor, so that one plan serves every position.
#[model]
fn next_token(gpt: &Gpt, caches: &mut Vec<Cache>, tokens: &Tensor, start: &Tensor) -> Tensor {
    TRACES.fetch_add(1, Relaxed);
    gpt.extend(caches, tokens, start).argmax(0).unsqueeze(0)
}

fn main() -> Result<()> {
    let options: Options = argh::from_env();
    let tokenizer = tiktoken_rs::r50k_base()?;
    let text = match &options.text {
        Some(path) => std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => include_str!("notes.txt").into(),
    };
    let (text, prompt) = (encode(&tokenizer, &text), encode(&tokenizer, &options.prompt));
    ensure!(text.dim(0) > WINDOW, "the text must be longer than {WINDOW} tokens");
    ensure!(prompt.dim(0) > 0, "the prompt is empty");
    let room = CONTEXT.checked_sub(prompt.dim(0));
    ensure!(room >= Some(options.tokens), "the prompt and --tokens come to over {CONTEXT} tokens");

    let mut gpt = Gpt::open(&pretrained::weights_file(&options.model)?)?;
    if !options.no_compare {
        let prompt = encode(&tokenizer, TEST_PROMPT);
        pretrained::check_logits(
            &gpt.forward(&prompt.unsqueeze(0)),
            4001,
            include_str!("logits.txt"),
        )?;
        let written = generate(&gpt, &tokenizer, &prompt, 12)?;
        ensure!(written == include_str!("greedy.txt"), "PyTorch does not write {written:?}");
        println!("as PyTorch does, it writes: {written}");
    }

    if options.steps > 0 {
        fine_tune(&mut gpt, &text, options.steps)?;
    }
    println!("{}", generate(&gpt, &tokenizer, &prompt, options.tokens)?);
    Ok(())
}

fn encode(tokenizer: &CoreBPE, text: &str) -> Tensor {
    Tensor::from(tokenizer.encode_ordinary(text).into_iter().map(i64::from).collect::<Vec<_>>())
}

fn fine_tune(gpt: &mut Gpt, text: &Tensor, steps: usize) -> Result<()> {
    // Each window ends with the next one's first token.
    let starts = Tensor::arange((text.dim(0) - 1) / WINDOW) * WINDOW;
    let windows = text.at(starts.unsqueeze(1) + Tensor::arange(WINDOW + 1));
    let sample = windows.at(..windows.dim(0).min(2));
    let before: f64 = loss(gpt, &sample).item();

    // The embedding is half of the model, and a little text has nothing to teach most of its rows.
    gpt.wte.freeze();
    let mut adam = AdamW::new(Schedule::linear(2e-4, steps)).clip_norm(1.0);
    let batches = Batches::new(windows, 1).shuffle(0);
    let stream = (0..).flat_map(|epoch| batches.epoch(epoch)).take(steps);
    for batch in stream.progress_count(steps as u64).with_finish(ProgressFinish::AndLeave) {
        train_step(gpt, &mut adam, &batch);
    }

    let after: f64 = loss(gpt, &sample).item();
    println!("loss on the start of the text {before:.2} -> {after:.2} in {steps} steps");
    ensure!(after < before, "fine-tuning did not lower the loss");
    Ok(())
}

/// The prompt, and its `count` likeliest next tokens in turn.
fn generate(gpt: &Gpt, tokenizer: &CoreBPE, prompt: &Tensor, count: usize) -> Result<String> {
    let traces = TRACES.load(Relaxed);
    let mut caches = Cache::for_layers(prompt.dim(0) + count);
    let (mut all, mut new) = (prompt.to_vec::<i64>(), prompt.clone());
    for _ in (0..count).progress() {
        let start = Tensor::from((all.len() - new.dim(0)) as i64);
        new = next_token(gpt, &mut caches, &new, &start);
        all.push(new.item());
    }
    // One plan reads the prompt, and one reads every later token.
    ensure!(TRACES.load(Relaxed) - traces <= 2, "generating compiled more than two plans");

    // The last token may end within a character.
    let ranks: Vec<_> = all.into_iter().map(u32::try_from).collect::<Result<_, _>>()?;
    Ok(String::from_utf8_lossy(&tokenizer.decode_bytes(&ranks)?).into())
}
