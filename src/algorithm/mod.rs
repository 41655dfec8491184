//! The algorithms: pure, with time as an argument.
//!
//! Each is a [`Meter`] in a file of its own. The `.lua` file beside it repeats its `read` and `add` for
//! Redis. Everything that a decision shows is derived from a [`Reading`], whichever store made it.

mod counter;
mod log;
mod meter;
mod reading;
mod spec;

pub use self::counter::Counter;
pub use self::log::{Entry, Log, LogFull, in_order};
pub use self::meter::{MAX_USAGE, Numbers, State};
pub use self::reading::Reading;
pub use self::spec::{MAX_COUNT, MAX_PERIOD, Spec};

/// Each line is a file, and for each algorithm in it the letter that starts its counters' names (which is
/// part of the stored format, and must be its own) and its words in a limit's text.
macro_rules! register {
    ($($file:ident: $($name:ident($letter:literal, $words:literal)),+;)+) => {
        $(mod $file;)+

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Algorithm { $($($name,)+)+ }

        impl Algorithm {
            pub const ALL: &[Self] = &[$($(Self::$name,)+)+];

            pub fn letter(self) -> char {
                match self { $($(Self::$name => $letter,)+)+ }
            }

            pub fn words(self) -> &'static str {
                match self { $($(Self::$name => $words,)+)+ }
            }

            pub fn lua(self) -> &'static str {
                match self { $($(Self::$name)|+ => include_str!(concat!(stringify!($file), ".lua")),)+ }
            }
        }

        /// Evaluates the expression with `$meter` naming that algorithm's type.
        macro_rules! with_meter {
            ($algorithm:expr, $meter:ident => $expression:expr) => {
                match $algorithm {
                    $($(crate::algorithm::Algorithm::$name)|+ => {
                        type $meter = crate::algorithm::$file::Gauge;
                        $expression
                    })+
                }
            };
        }
        use with_meter;
    };
}

register! {
    sliding: Sliding('s', "");
    fixed: Fixed('f', "fixed"), Unaligned('u', "fixed unaligned");
    bucket: Bucket('b', "bucket"), Queue('q', "queue");
    approximate: Approximate('a', "approximate");
}
