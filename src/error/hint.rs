//! What to say of a word that is not known.

use super::nearest;

/// The known word that `typed` is a slip of the keyboard for, if there is one.
pub fn likely<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.chars().take(64).collect::<String>().to_lowercase();
    let guess = nearest(&typed, known);
    (strsim::osa_distance(&typed, guess) <= 1 + guess.len() / 6).then_some(guess)
}

/// Names the likely word, or else all of them.
pub fn hint<'a>(typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match likely(typed, known.clone()) {
        Some(guess) => format!("did you mean \"{guess}\"?"),
        None => format!("expected one of {}", known.collect::<Vec<_>>().join(", ")),
    }
}
