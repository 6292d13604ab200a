//! What tells the optimisers apart: how a gradient becomes a change. Each rule is PyTorch's, and
//! so are the names of its slots, which saved files depend on.

use super::{Optimizer, Schedule, checked, non_negative};
use crate::{DType, Tensor, Tree};

/// The part of an [`Optimizer`] that makes it [`Sgd`], [`Adam`] or another. Use it as a bound to
/// write one training step for all of them.
pub trait UpdateRule: Rule + Tree + Clone {}

impl<R: Rule + Tree + Clone> UpdateRule for R {}

pub trait Rule {
    fn name(&self) -> &'static str;

    /// The tensors that it keeps for each parameter. They start as zeros of the parameter's shape.
    fn slots(&self) -> Vec<&'static str>;

    /// Whether it needs [`Context::steps`].
    fn counts_steps(&self) -> bool {
        false
    }

    /// Whether a gradient of zero changes neither the parameter nor its slots.
    fn rests_at_zero(&self) -> bool {
        false
    }

    /// Whether weight decay shrinks the parameter itself, instead of adding to its gradient.
    fn decouples_decay(&self) -> bool {
        false
    }

    /// Advances `slots`, and returns what to subtract from the parameter. This works element by
    /// element, so it may be given only some rows. Without slots it must be linear in `g`.
    fn change(&self, g: &Tensor, slots: &mut [Tensor], context: &Context) -> Tensor;
}

/// What a rule knows besides the gradient and the slots.
pub struct Context {
    /// The parameter's learning rate, as a weak scalar.
    pub rate: Tensor,
    /// How many steps the parameter has taken, this one included.
    pub steps: Option<Tensor>,
    pub lazy: bool,
}

/// Moves the moving `average` towards `value`.
fn blend(average: &mut Tensor, keep: f64, value: &Tensor) {
    *average = &*average * keep + value * (1.0 - keep);
}

/// Stochastic gradient descent. See [`Optimizer`] for what all optimisers do.
pub type Sgd = Optimizer<SgdRule>;

#[derive(Clone, Tree)]
pub struct SgdRule {
    momentum: f64,
    nesterov: bool,
}

impl Sgd {
    /// Plain descent, with no momentum.
    #[track_caller]
    pub fn new(learning_rate: impl Into<Schedule>) -> Self {
        Self::with_rule(SgdRule { momentum: 0.0, nesterov: false }, learning_rate.into())
    }

    /// Follows a velocity, of which each step keeps this fraction and adds the gradient.
    #[must_use]
    #[track_caller]
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.rule.momentum = checked("momentum", momentum, 1.0);
        self
    }

    /// Looks one step ahead along the velocity. With no momentum that is plain descent.
    #[must_use]
    pub fn nesterov(mut self) -> Self {
        self.rule.nesterov = true;
        self
    }
}

impl Rule for SgdRule {
    fn name(&self) -> &'static str {
        "Sgd"
    }

    fn slots(&self) -> Vec<&'static str> {
        if self.momentum > 0.0 { vec!["momentum_buffer"] } else { Vec::new() }
    }

    fn rests_at_zero(&self) -> bool {
        self.momentum == 0.0
    }

    fn change(&self, g: &Tensor, slots: &mut [Tensor], Context { rate, .. }: &Context) -> Tensor {
        let [velocity] = slots else { return rate * g };
        *velocity = &*velocity * self.momentum + g;
        if self.nesterov { rate * (g + &*velocity * self.momentum) } else { rate * &*velocity }
    }
}

/// Adam (Kingma and Ba, 2015). See [`Optimizer`] for what all optimisers do.
pub type Adam = Optimizer<AdamRule<false>>;

/// [`Adam`] whose weight decay, 0.01 unless it is set, shrinks the parameters directly.
pub type AdamW = Optimizer<AdamRule<true>>;

#[derive(Clone, Tree)]
pub struct AdamRule<const DECOUPLED: bool> {
    betas: (f64, f64),
    epsilon: f64,
}

impl<const DECOUPLED: bool> Optimizer<AdamRule<DECOUPLED>> {
    /// An optimiser with betas of 0.9 and 0.999, and an epsilon of 1e-8.
    #[track_caller]
    pub fn new(learning_rate: impl Into<Schedule>) -> Self {
        let rule = AdamRule { betas: (0.9, 0.999), epsilon: 1e-8 };
        Self::with_rule(rule, learning_rate.into()).weight_decay(if DECOUPLED { 0.01 } else { 0.0 })
    }

    /// Sets how much of the gradient's average, and of its square's, each step keeps.
    #[must_use]
    #[track_caller]
    pub fn betas(mut self, first: f64, second: f64) -> Self {
        self.rule.betas = (checked("beta", first, 1.0), checked("beta", second, 1.0));
        self
    }

    /// Sets the term that keeps the denominator from zero.
    #[must_use]
    #[track_caller]
    pub fn epsilon(mut self, epsilon: f64) -> Self {
        self.rule.epsilon = non_negative("epsilon", epsilon);
        self
    }

    /// In the parameters that `pattern` matches, leaves alone each row whose gradient is all zero,
    /// and its moments too. A step on an embedding table then costs only the rows that it looked
    /// up, and follows PyTorch's `SparseAdam`.
    #[must_use]
    pub fn lazy(mut self, pattern: &str) -> Self {
        self.trainer.lazy.push(pattern.into());
        self
    }
}

impl<const DECOUPLED: bool> Rule for AdamRule<DECOUPLED> {
    fn name(&self) -> &'static str {
        if DECOUPLED { "AdamW" } else { "Adam" }
    }

    fn slots(&self) -> Vec<&'static str> {
        vec!["exp_avg", "exp_avg_sq"]
    }

    fn counts_steps(&self) -> bool {
        true
    }

    fn decouples_decay(&self) -> bool {
        DECOUPLED
    }

    fn change(&self, g: &Tensor, slots: &mut [Tensor], context: &Context) -> Tensor {
        let ([first, second], Some(steps)) = (slots, &context.steps) else {
            unreachable!("Adam has two slots and a count")
        };
        let (steps, (beta1, beta2)) = (steps.cast(DType::F64), self.betas);
        let correction = |beta: f64| -(&steps * beta.ln()).exp_m1();
        // Both bias corrections are folded into two scalars, weak so that they suit any leaf.
        let root = correction(beta2).sqrt();
        let rate = (&context.rate * &root / correction(beta1)).with_weak(true);
        // `SparseAdam` adds epsilon before it corrects the bias, and `Adam` after.
        let epsilon = match context.lazy {
            true => Tensor::from(self.epsilon),
            false => (root * self.epsilon).with_weak(true),
        };
        blend(first, beta1, g);
        blend(second, beta2, &g.square());
        rate * &*first / (second.sqrt() + epsilon)
    }
}

/// RMSProp, which divides the gradient by the root of its square's moving average. See
/// [`Optimizer`] for what all optimisers do.
pub type RmsProp = Optimizer<RmsPropRule>;

#[derive(Clone, Tree)]
pub struct RmsPropRule {
    alpha: f64,
    epsilon: f64,
    momentum: f64,
}

impl RmsProp {
    /// An optimiser with an alpha of 0.99, an epsilon of 1e-8 and no momentum.
    #[track_caller]
    pub fn new(learning_rate: impl Into<Schedule>) -> Self {
        let rule = RmsPropRule { alpha: 0.99, epsilon: 1e-8, momentum: 0.0 };
        Self::with_rule(rule, learning_rate.into())
    }

    /// Sets how much of the square's average each step keeps.
    #[must_use]
    #[track_caller]
    pub fn alpha(mut self, alpha: f64) -> Self {
        self.rule.alpha = checked("alpha", alpha, 1.0);
        self
    }

    /// Sets the term that keeps the denominator from zero.
    #[must_use]
    #[track_caller]
    pub fn epsilon(mut self, epsilon: f64) -> Self {
        self.rule.epsilon = non_negative("epsilon", epsilon);
        self
    }

    /// Follows a velocity, of which each step keeps this fraction and adds the scaled gradient.
    #[must_use]
    #[track_caller]
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.rule.momentum = checked("momentum", momentum, 1.0);
        self
    }
}

impl Rule for RmsPropRule {
    fn name(&self) -> &'static str {
        "RmsProp"
    }

    fn slots(&self) -> Vec<&'static str> {
        if self.momentum > 0.0 { vec!["square_avg", "momentum_buffer"] } else { vec!["square_avg"] }
    }

    fn change(&self, g: &Tensor, slots: &mut [Tensor], Context { rate, .. }: &Context) -> Tensor {
        blend(&mut slots[0], self.alpha, &g.square());
        let scaled = g / (slots[0].sqrt() + self.epsilon);
        let Some(velocity) = slots.get_mut(1) else { return rate * scaled };
        *velocity = &*velocity * self.momentum + scaled;
        rate * &*velocity
    }
}

/// Adagrad, which divides the gradient by the root of the sum of all its squares so far. See
/// [`Optimizer`] for what all optimisers do.
pub type Adagrad = Optimizer<AdagradRule>;

#[derive(Clone, Tree)]
pub struct AdagradRule {
    epsilon: f64,
}

impl Adagrad {
    /// An optimiser with an epsilon of 1e-10.
    #[track_caller]
    pub fn new(learning_rate: impl Into<Schedule>) -> Self {
        Self::with_rule(AdagradRule { epsilon: 1e-10 }, learning_rate.into())
    }

    /// Sets the term that keeps the denominator from zero.
    #[must_use]
    #[track_caller]
    pub fn epsilon(mut self, epsilon: f64) -> Self {
        self.rule.epsilon = non_negative("epsilon", epsilon);
        self
    }
}

impl Rule for AdagradRule {
    fn name(&self) -> &'static str {
        "Adagrad"
    }

    fn slots(&self) -> Vec<&'static str> {
        vec!["sum"]
    }

    fn rests_at_zero(&self) -> bool {
        true
    }

    fn change(&self, g: &Tensor, slots: &mut [Tensor], Context { rate, .. }: &Context) -> Tensor {
        slots[0] += g.square();
        rate * g / (slots[0].sqrt() + self.epsilon)
    }
}
