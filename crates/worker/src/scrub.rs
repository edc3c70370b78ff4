use keelson_model::Secret;

/// Scrubbing a shorter value would garble ordinary words, and protect nothing that is hard to guess.
const SHORTEST_SECRET: usize = 8;

/// Removes known secrets from text.
#[derive(Default)]
pub struct Scrubber(Vec<Secret>);

impl Scrubber {
    /// Takes the secret line by line, since tools indent and wrap what they quote.
    pub fn add(&mut self, secret: &Secret) {
        for line in printable(secret.expose()).lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET) {
            let line = Secret::new(line);
            // Longest first, or a secret that contains another would keep its ends.
            let position = self.0.partition_point(|known| known.expose().len() > line.expose().len());
            if self.0.get(position) != Some(&line) {
                self.0.insert(position, line);
            }
        }
    }

    /// The scrubbed text, cut to its last `most` bytes, where tools put the cause.
    pub fn tail(&self, text: &str, most: usize) -> String {
        // In this order, or dropping a control character could put a secret back together.
        let text = self.0.iter().fold(printable(text), |text, secret| text.replace(secret.expose(), "[secret]"));
        let text = text.trim();
        match text.ceil_char_boundary(text.len().saturating_sub(most)) {
            0 => text.to_owned(),
            start => format!("…{}", &text[start..]),
        }
    }
}

fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_scrubbed_when_a_tool_indents_it() {
        let mut scrubber = Scrubber::default();
        scrubber.add(&Secret::new("first-line-of-key\nsecond-line-of-key\n"));
        assert_eq!(
            scrubber.tail("bad key:\n  first-line-of-key\n  second-line-of-key", 100),
            "bad key:\n  [secret]\n  [secret]"
        );
    }

    #[test]
    fn a_secret_that_contains_another_goes_whole() {
        let mut scrubber = Scrubber::default();
        scrubber.add(&Secret::new("password"));
        scrubber.add(&Secret::new("my-password-42"));
        assert_eq!(scrubber.tail("got my-password-42", 100), "got [secret]");
    }

    #[test]
    fn cutting_never_leaves_half_a_secret_or_half_a_character() {
        let mut scrubber = Scrubber::default();
        scrubber.add(&Secret::new("0123456789"));
        assert_eq!(scrubber.tail("éé0123456789", 11), "…é[secret]");
    }
}
