//! Finds every pattern that covers a request, in time that does not grow with the number of patterns.

use std::borrow::Cow;

use foldhash::HashMap;
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use super::pattern::{Methods, Pattern, Segment};

/// The front controller assumed where the server names none.
const INDEX: &[u8] = b"/index.php";

/// The numbers that patterns were inserted under, ascending.
pub type Matches = SmallVec<[usize; 4]>;

/// A trie of path segments.
#[derive(Debug, Default)]
pub struct Router {
    literal: HashMap<Box<[u8]>, Router>,
    any: Option<Box<Router>>,
    here: Vec<(Methods, usize)>,
    here_and_below: Vec<(Methods, usize)>,
}

impl Router {
    pub(super) fn insert(&mut self, pattern: &Pattern, number: usize) {
        let node = pattern.segments.iter().fold(self, |node, segment| match segment {
            Segment::Literal(text) => node.literal.entry(text.clone()).or_default(),
            Segment::Any => node.any.get_or_insert_default(),
        });
        let ends = if pattern.covers_subtree { &mut node.here_and_below } else { &mut node.here };
        ends.push((pattern.methods, number));
    }

    /// Reads the path as the most lenient framework does: decoded once, with empty segments and the
    /// script's file name dropped. `script` is SCRIPT_NAME. Dot segments stay, as they do in routers.
    pub fn find(&self, method: &[u8], path: &[u8], script: Option<&[u8]>) -> Matches {
        let methods = Methods::covering(method);
        let path = Cow::from(percent_decode(path));
        let script = script.filter(|script| script.ends_with(b".php")).unwrap_or(INDEX);
        let mut found = Matches::new();
        let mut try_path = |path: &[u8]| self.collect(methods, path, &mut found);

        match after_script(&path, script) {
            None => try_path(&path),
            Some(rest) => {
                // A script that is a page itself, as in a site with one for each, is matched by name too.
                let is_page = trim_slashes(rest).is_empty() && !script.ends_with(INDEX);
                let is_named = self.names(script);
                if !is_page {
                    let folder = script.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
                    try_path(&[&script[..folder], rest].concat());
                }
                if is_page || is_named {
                    try_path(script);
                }
                if is_named || rest.first().is_some_and(|&byte| byte != b'/') {
                    try_path(&path);
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn collect(&self, methods: Methods, path: &[u8], found: &mut Matches) {
        let mut add = |ends: &[(Methods, usize)]| {
            found.extend(
                ends.iter().filter(|(covered, _)| covered.overlaps(methods)).map(|(_, number)| *number),
            );
        };
        add(&self.here_and_below);
        let Some((segment, rest)) = first_segment(path) else { return add(&self.here) };
        for child in [self.literal.get(segment), self.any.as_deref()].into_iter().flatten() {
            child.collect(methods, rest, found);
        }
    }

    /// Whether some pattern starts with this very path.
    fn names(&self, path: &[u8]) -> bool {
        segments(path).try_fold(self, |node, segment| node.literal.get(segment)).is_some()
    }
}

/// The path of a request line's target, which may be a whole URL.
pub fn path_of(target: &[u8]) -> &[u8] {
    let without_query = target.split(|&byte| byte == b'?' || byte == b'#').next().unwrap_or(target);
    let mut pieces = without_query.splitn(4, |&byte| byte == b'/');
    match [pieces.next(), pieces.next(), pieces.next()] {
        [Some([_, .., b':']), Some([]), Some(_host)] => pieces.next().unwrap_or_default(),
        _ => without_query,
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|segment| !segment.is_empty())
}

fn trim_slashes(path: &[u8]) -> &[u8] {
    &path[path.iter().take_while(|&&byte| byte == b'/').count()..]
}

fn first_segment(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let path = trim_slashes(path);
    (!path.is_empty()).then(|| path.split_at(path.iter().take_while(|&&byte| byte != b'/').count()))
}

/// What follows the script in a path. No slash need come between: Symfony routes `/index.phplogin`.
fn after_script<'a>(path: &'a [u8], script: &[u8]) -> Option<&'a [u8]> {
    segments(script).try_fold(path, |rest, segment| trim_slashes(rest).strip_prefix(segment))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching<'a>(patterns: &[&'a str], request: &str, script: Option<&str>) -> Vec<&'a str> {
        let mut router = Router::default();
        for (number, pattern) in patterns.iter().enumerate() {
            router.insert(&Pattern::parse(pattern).unwrap(), number);
        }
        let (method, path) = request.split_once(' ').unwrap();
        let found = router.find(method.as_bytes(), path.as_bytes(), script.map(str::as_bytes));
        found.iter().map(|&number| patterns[number]).collect()
    }

    #[test]
    fn every_path_that_reaches_a_route_matches_its_rule() {
        for request in [
            "GET /login",
            "get /%6cogin",
            "HEAD /login",
            "GET //login",
            "GET /login//",
            "GET login",
            "GET /%2Flogin",
            "GET /index.php/login",
            "GET //index%2Ephp//login/",
            "GET /index.phplogin",
        ] {
            assert_eq!(matching(&["GET /login"], request, None), ["GET /login"], "{request}");
        }
        for request in ["POST /login", "BREW /login", "GET /%256cogin", "GET /Login", "GET /login/x", "GET /"]
        {
            assert!(matching(&["GET /login"], request, None).is_empty(), "{request}");
        }
    }

    #[test]
    fn finds_wide_and_narrow_patterns_in_their_order() {
        let patterns = ["/api/{x}/7", "/api/*", "/*", "/api/users/{id}", "/api/{x}", "/caf%C3%A9"];
        assert_eq!(matching(&patterns, "BREW /api/users/7", None), patterns[..4]);
        assert_eq!(matching(&patterns, "GET /api", None), ["/api/*", "/*"]);
        assert_eq!(matching(&patterns, "GET /apiary", None), ["/*"]);
        assert_eq!(matching(&patterns, "GET /café", None), ["/*", "/caf%C3%A9"]);
        assert_eq!(matching(&patterns, "GET /api/x/../../y", None), ["/api/*", "/*"]);
    }

    #[test]
    fn a_target_loses_its_origin_and_query() {
        for (target, path) in
            [("/a?b=/c", "/a"), ("HTTP://host:80/a/b#c", "a/b"), ("http://host", ""), ("//a/b", "//a/b")]
        {
            assert_eq!(path_of(target.as_bytes()), path.as_bytes());
        }
    }

    #[test]
    fn drops_only_the_file_name_of_a_real_script() {
        let patterns = ["/", "/shop/cart", "/login.php", "/{a}/{b}/{c}", "/{page}"];
        let under = |path: &str, script| matching(&patterns, &format!("GET {path}"), Some(script));
        assert_eq!(under("/shop/app.php/cart", "/shop/app.php"), ["/shop/cart"]);
        assert_eq!(under("/index.php", "/index.php"), ["/"]);
        assert_eq!(under("/about.php", "/about.php"), ["/{page}"]);
        assert_eq!(under("/login.php", "/login.php"), ["/login.php", "/{page}"]);
        assert_eq!(under("/login.php/x", "/login.php"), ["/login.php", "/{page}"]);
        // PHP's own server gives the whole path as SCRIPT_NAME.
        assert_eq!(under("/shop/cart", "/shop/cart"), ["/shop/cart"]);
    }
}
