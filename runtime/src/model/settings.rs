//! How this thread's models are compiled and run.

use std::cell::Cell;

use crate::error::refuse;
use crate::trace;

/// How a graph is run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lowering {
    Tuned,
    /// As traced, one Burn call an operation.
    Plain,
    /// Plain, and an error if a result has a NaN.
    Watched,
    /// Tuned, with a clock between its kernels.
    Timed,
    /// Tuned, with a report of the plan at each call.
    Reported,
    /// Tuned, with a copy kept for [`plans_for_gpu`](super::plans_for_gpu).
    Surveyed,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub lowering: Lowering,
    /// Whether every call is traced afresh, with values.
    pub eager: bool,
    /// Whether `tap` records.
    pub taps: bool,
    /// The most bytes that a plan's temporaries may take.
    pub memory: Option<usize>,
    /// While a plan within that is sought, how many checkpoints a gradient's function is cut into,
    /// and then each of those.
    pub segments: &'static [usize],
    /// And how many stages a GPU runs it in, between which values wait on the host.
    pub stages: usize,
}

thread_local! {
    static CURRENT: Cell<Settings> = const {
        Cell::new(Settings { lowering: Lowering::Tuned, eager: false, taps: false, memory: None, segments: &[], stages: 1 })
    };
}

impl Settings {
    #[inline]
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Makes these the current ones until the result is dropped.
    pub fn enter(self) -> impl Drop {
        struct Restore(Settings);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        Restore(CURRENT.replace(self))
    }

    /// Runs `f` with the settings as `change` leaves them.
    pub fn with<R>(change: impl FnOnce(&mut Self), f: impl FnOnce() -> R) -> R {
        let mut settings = Self::current();
        change(&mut settings);
        let _settings = settings.enter();
        f()
    }

    /// [`with`](Self::with), for the public function `name`, which applies to whole calls.
    #[track_caller]
    pub fn around<R>(name: &str, change: impl FnOnce(&mut Self), f: impl FnOnce() -> R) -> R {
        if trace::is_active() {
            refuse(format!(
                "`{name}` applies to a whole call; put it around the outermost model or transform"
            ));
        }
        let (outer, mut settings) = (Self::current(), Self::current());
        change(&mut settings);
        let tools = [
            outer.lowering.tool(),
            settings.lowering.tool(),
            settings.eager.then_some("eager"),
            settings.memory.map(|_| "memory_limit"),
        ];
        let clashes = |other: &&str| {
            *other != name
                && !COMPATIBLE.iter().any(|pair| pair.contains(other) && pair.contains(&name))
        };
        if let Some(other) = tools.into_iter().flatten().filter(|_| name != "taps").find(clashes) {
            refuse(format!(
                "`{name}` cannot be combined with `{other}`, since they run a model in different ways"
            ));
        }
        let _settings = settings.enter();
        f()
    }
}

/// The tools that work together, beside `taps`, which goes with any.
const COMPATIBLE: [[&str; 2]; 3] =
    [["eager", "debug_nans"], ["memory_limit", "profile"], ["memory_limit", "report"]];

impl Lowering {
    /// The public function that chooses it.
    fn tool(self) -> Option<&'static str> {
        match self {
            Self::Watched => Some("debug_nans"),
            Self::Timed => Some("profile"),
            Self::Reported => Some("report"),
            Self::Tuned | Self::Plain | Self::Surveyed => None,
        }
    }
}
