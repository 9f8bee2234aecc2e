//! Splits a `.proto` file into words, numbers, strings and signs. That is enough to find its messages, in any edition
//! of the language, and to measure its nesting before a recursive parser sees it.

use crate::schema::{Checked, Mismatch, brief};

/// `protoc` allows 31 levels of messages.
pub(super) const MAX_NESTING: usize = 40;

/// The tokens are slices of `text`. Comments are left out.
pub(super) fn split(text: &str) -> Checked<Vec<&str>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    let is_in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    while let Some(first) = rest.chars().next() {
        let is_comment = rest.starts_with("//") || rest.starts_with("/*") || first == '#';
        let length = match first {
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map(|end| end + 4),
            _ if is_comment => Some(rest.find(['\n', '\r']).unwrap_or(rest.len())),
            '"' | '\'' => string_length(rest, first),
            _ if starts_with_number(rest) => Some(number_length(rest)),
            _ if is_in_word(first) => Some(rest.find(|next| !is_in_word(next)).unwrap_or(rest.len())),
            _ => Some(first.len_utf8()),
        };
        let in_line = |problem: &str| {
            let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
            Mismatch::new(format!("line {line}: {problem}"))
        };
        let (token, after) =
            rest.split_at(length.ok_or_else(|| in_line("a string or a comment never ends"))?);
        // `protox-parse` panics on some malformed numbers, such as 008.
        if starts_with_number(token) && !is_number(token) {
            return Err(in_line(&format!("{} is not a number", brief(token))));
        }
        tokens.extend((!is_comment).then_some(token));
        rest = after.trim_start();
    }
    Ok(tokens)
}

fn starts_with_number(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

fn number_length(text: &str) -> usize {
    let goes_on = |pair: &[u8]| {
        matches!(pair, [b'e' | b'E', b'+' | b'-'] | [_, b'.' | b'_']) || pair[1].is_ascii_alphanumeric()
    };
    1 + text.as_bytes().windows(2).take_while(|pair| goes_on(pair)).count()
}

fn is_number(token: &str) -> bool {
    let are_digits = |text: &str, radix| !text.is_empty() && text.chars().all(|digit| digit.is_digit(radix));
    match token.as_bytes() {
        [b'0', b'x' | b'X', ..] => are_digits(&token[2..], 16),
        [b'0', b'0'..=b'9', ..] if !token.contains(['.', 'e', 'E']) => are_digits(token, 8),
        // The value of an option can have a float with this suffix.
        _ => token.strip_suffix(['f', 'F']).unwrap_or(token).parse::<f64>().is_ok(),
    }
}

fn string_length(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    for (at, character) in text.char_indices().skip(1) {
        match character {
            '\n' | '\0' => return None,
            _ if character == quote && !is_escaped => return Some(at + 1),
            _ => is_escaped = character == '\\' && !is_escaped,
        }
    }
    None
}

/// The statement can be anywhere in the file, outside of braces.
pub(super) fn package(tokens: &[&str]) -> String {
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate() {
        depth += i64::from(*token == "{") - i64::from(*token == "}");
        if depth == 0 && *token == "package" && matches!(tokens[..at], [] | [.., ";" | "}"]) {
            return tokens[at + 1..].iter().copied().take_while(|token| *token != ";").collect();
        }
    }
    String::new()
}

/// The text with spaces in place of its comments, so that a parser sees the same tokens, on the same lines.
pub(super) fn without_comments(text: &str) -> Checked<String> {
    let mut clean = String::new();
    for token in split(text)? {
        let gap = &text.as_bytes()[clean.len()..token.as_ptr().addr() - text.as_ptr().addr()];
        clean.extend(gap.iter().map(|byte| if *byte == b'\n' { '\n' } else { ' ' }));
        clean.push_str(token);
    }
    Ok(clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_number_is_one_token() {
        let numbers = ["0", "19", "017", "0xfE", "1.", ".09", "09.5", "1.5e-09", "2E+3", "1.5f"];
        assert_eq!(split(&numbers.join(" ")).ok(), Some(numbers.to_vec()));
        assert_eq!(split("a1.b=-1;").ok(), Some(vec!["a1", ".", "b", "=", "-", "1", ";"]));
    }
}
