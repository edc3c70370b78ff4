//! The login that a user may write into a URL. The scheme may be left out.

use std::ops::Range;

/// Up to the last `@`, since a password may have any character that its writer did not encode.
pub fn login_in(url: &str) -> Option<Range<usize>> {
    let end = url.rfind('@')?;
    Some(url[..end].find("://").map_or(0, |scheme| scheme + "://".len())..end)
}

pub fn without_login(url: &str) -> String {
    login_in(url).map_or_else(|| url.to_owned(), |login| [&url[..login.start], &url[login.end + 1..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_login_goes() {
        for (url, shown) in [
            ("https://me:p@ss/word@git.test/a", "https://git.test/a"),
            ("token@git.test/a", "git.test/a"),
            ("https://git.test:8443/a", "https://git.test:8443/a"),
            ("@", ""),
        ] {
            assert_eq!(without_login(url), shown);
        }
    }
}
