//! The value of `sasl.jaas.config`: `Module required name="value" ...;`.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

/// The module's options. A fault never quotes the text, which holds the password.
pub(crate) fn options(text: &str) -> Result<BTreeMap<String, String>, &'static str> {
    let tokens = tokens(text)?;
    let [Token::Text(_module), Token::Text(flag), rest @ ..] = &tokens[..] else {
        return Err("it does not start with a login module and `required`");
    };
    if !["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_lowercase()) {
        return Err("`required` does not follow the login module");
    }
    let (mut options, mut rest) = (BTreeMap::new(), rest);
    loop {
        match rest {
            [Token::Text(name), Token::Sign('='), Token::Text(value), after @ ..] => {
                options.insert(name.clone(), value.clone());
                rest = after;
            }
            [Token::Sign(';')] => return Ok(options),
            [Token::Sign(';'), ..] => return Err("something follows its semicolon"),
            [] => {
                return Err("it does not end with a semicolon, or a line of it lacks its closing backslash");
            }
            _ => return Err("an option is not name=\"value\", in straight quotes"),
        }
    }
}

enum Token {
    Text(String),
    Sign(char),
}

/// Follows `java.io.StreamTokenizer`, but also takes a bare value that starts with a digit.
fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let is_in_word = |character: &char| character.is_alphanumeric() || "._-$".contains(*character);
    let (mut tokens, mut characters) = (Vec::new(), text.chars().peekable());
    while let Some(first) = characters.next() {
        match first {
            ..=' ' => {}
            '"' | '\'' => tokens.push(Token::Text(quoted(first, &mut characters)?)),
            '/' if characters.next_if_eq(&'/').is_some() => {
                while characters.next_if(|next| *next != '\n').is_some() {}
            }
            '/' if characters.next_if_eq(&'*').is_some() => {
                while characters
                    .next()
                    .is_some_and(|next| next != '*' || characters.next_if_eq(&'/').is_none())
                {
                }
            }
            _ if is_in_word(&first) => {
                let rest = std::iter::from_fn(|| characters.next_if(is_in_word));
                tokens.push(Token::Text([first].into_iter().chain(rest).collect()));
            }
            _ => tokens.push(Token::Sign(first)),
        }
    }
    Ok(tokens)
}

fn quoted(quote: char, characters: &mut Peekable<Chars<'_>>) -> Result<String, &'static str> {
    const UNCLOSED: &str = "a quote is not closed";
    let mut text = String::new();
    loop {
        text.push(match characters.next().ok_or(UNCLOSED)? {
            end if end == quote => return Ok(text),
            '\\' => match characters.next().ok_or(UNCLOSED)? {
                first @ '0'..='7' => {
                    let more = std::iter::from_fn(|| characters.next_if(|digit| digit.is_digit(8)));
                    let digits = [first].into_iter().chain(more.take(if first <= '3' { 2 } else { 1 }));
                    digits.fold(0, |code, digit| code * 8 + (digit as u8 - b'0')).into()
                }
                'a' => '\u{7}',
                'b' => '\u{8}',
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\u{b}',
                other => other,
            },
            other => other,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_password_gives_what_java_reads() {
        for (written, password) in [
            (r#"password="a b;=c""#, "a b;=c"),
            (r#"password = 'it"s'"#, "it\"s"),
            (r#"password="a\"b\\c\101\t""#, "a\"b\\cA\t"),
            ("/* old */ password=bare-word_1.$ // why\n", "bare-word_1.$"),
            (r#"password="http://a/*b*/""#, "http://a/*b*/"),
        ] {
            let options = options(&format!("a.b.Module REQUIRED username=\"u\" {written};")).unwrap();
            assert_eq!((&*options["username"], &*options["password"]), ("u", password));
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, fault) in [
            ("M", "does not start"),
            ("M username=\"u\";", "`required`"),
            ("M required password=\"p\"", "semicolon"),
            ("M required password=\"p;", "quote is not closed"),
            ("M required password=“p”;", "straight quotes"),
            ("M required password=p@ss;", "name=\"value\""),
            ("M required; N required;", "follows"),
        ] {
            assert!(options(text).unwrap_err().contains(fault), "{text}");
        }
    }
}
