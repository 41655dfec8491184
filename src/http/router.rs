//! Finds every pattern that covers a request, in time that does not grow with the number of patterns.

use std::borrow::Cow;
use std::collections::BTreeSet;

use foldhash::HashMap;
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use super::pattern::{Methods, Pattern, Segment};

/// The front controller assumed where the server names none.
const INDEX: &[u8] = b"/index.php";

/// Wildcards can overlap in exponentially many ways, so the search for overlaps has an end.
const MAX_PATHS_SEARCHED: usize = 100_000;

/// The numbers that patterns were inserted under.
pub type Matches = SmallVec<[usize; 4]>;

/// What a request's path matches. Servers and routers read some paths in more than one way.
#[derive(Debug, Default)]
pub struct Found {
    pub certain: Matches,
    /// Under a reading that the app may not share, so these can only add limits.
    pub possible: Matches,
}

/// A `{x}`: the number that its pattern was inserted under, and which segment it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placeholder {
    pub rule: usize,
    pub position: usize,
}

#[derive(Debug, Default)]
pub struct Router {
    root: Node,
    /// Some pattern names a `.php` file, as in a site with a script for each page.
    names_pages: bool,
}

/// A trie of path segments.
#[derive(Debug, Default)]
struct Node {
    literal: HashMap<Box<[u8]>, Node>,
    any: Option<Box<Node>>,
    here: Vec<(Methods, usize)>,
    here_and_below: Vec<(Methods, usize)>,
}

impl Router {
    pub(super) fn insert(&mut self, pattern: &Pattern, number: usize) {
        let node = pattern.segments.iter().fold(&mut self.root, |node, segment| match segment {
            Segment::Literal(text) => {
                self.names_pages |= text.ends_with(b".php");
                node.literal.entry(text.clone()).or_default()
            }
            Segment::Any => node.any.get_or_insert_default(),
        });
        let ends = if pattern.covers_subtree { &mut node.here_and_below } else { &mut node.here };
        ends.push((pattern.methods, number));
    }

    /// Reads the path as the most lenient framework does: decoded once, with empty segments and the
    /// script's name dropped. `script` is SCRIPT_NAME.
    pub fn find(&self, method: &[u8], path: &[u8], script: Option<&[u8]>) -> Found {
        let methods = Methods::covering(method);
        let (path, script) = (decoded(path), script_or_index(script));
        let mut found = Found::default();
        let mut try_path = |path: &[u8], is_certain: bool| {
            self.root.collect(
                methods,
                path,
                if is_certain { &mut found.certain } else { &mut found.possible },
            );
        };

        // A router keeps dot segments, and a server resolves them to choose the script.
        match without_dots(&path) {
            None => self.each_reading(&path, script, &mut try_path),
            Some(resolved) => {
                for path in [&*path, &resolved] {
                    self.each_reading(path, script, &mut |path, _| try_path(path, false));
                }
            }
        }
        found.certain.sort_unstable();
        found.certain.dedup();
        found
    }

    /// The segment that stands at a placeholder, in the reading of the path that the app's router most likely has.
    pub fn value_at(&self, place: Placeholder, path: &[u8], script: Option<&[u8]>) -> Option<Vec<u8>> {
        let (path, script) = (decoded(path), script_or_index(script));
        let value_in = |path: &[u8]| {
            let mut values = Vec::new();
            self.each_reading(path, script, &mut |path, is_certain| {
                let mut matches = Matches::new();
                self.root.collect(Methods::ANY, path, &mut matches);
                let value = segments(path).nth(place.position).filter(|_| matches.contains(&place.rule));
                values.extend(value.map(|value| (is_certain, value.to_vec())));
            });
            values.into_iter().max_by_key(|(is_certain, _)| *is_certain).map(|(_, value)| value)
        };
        value_in(&path).or_else(|| value_in(&without_dots(&path)?))
    }

    /// Patterns that pass `test` together, and that one request can match.
    pub(super) fn find_overlap(&self, test: impl Fn(&[usize]) -> bool) -> Option<Matches> {
        // For each path still to try: the nodes that it reaches, and the subtrees that it has entered.
        let mut paths = vec![(vec![&self.root], Vec::new())];
        for _ in 0..MAX_PATHS_SEARCHED {
            let (nodes, mut subtrees) = paths.pop()?;
            subtrees.extend(nodes.iter().flat_map(|node| &node.here_and_below));
            let ends = || nodes.iter().flat_map(|node| &node.here).chain(subtrees.iter().copied());
            let mut by_method =
                Methods::of_every_request().map(|methods| covered(ends(), methods).collect::<Matches>());
            if let Some(overlap) = by_method.find(|numbers| test(numbers)) {
                return Some(overlap);
            }
            let wildcards: Vec<&Node> = nodes.iter().filter_map(|node| node.any.as_deref()).collect();
            for segment in nodes.iter().flat_map(|node| node.literal.keys()).collect::<BTreeSet<_>>() {
                let literals = nodes.iter().filter_map(|node| node.literal.get(segment));
                paths.push((literals.chain(wildcards.iter().copied()).collect(), subtrees.clone()));
            }
            paths.extend((!nodes.is_empty()).then_some((wildcards, subtrees)));
        }
        None
    }

    /// Gives `try_path` each path that the app could take this one for, and whether that is certain.
    fn each_reading(&self, path: &[u8], script: &[u8], try_path: &mut impl FnMut(&[u8], bool)) {
        let folder = &script[..script.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1)];
        let is_index = script.ends_with(INDEX);
        let (route, is_routed) = match after(path, script) {
            None => {
                try_path(path, true);
                // The server has rewritten the path to a page that has a rule.
                if !is_index && self.root.names(script) {
                    try_path(script, true);
                }
                let in_folder = after(path, folder).filter(|rest| rest.len() < path.len() && is_whole(rest));
                let Some(route) = in_folder else { return };
                (route, is_index || !self.names_pages)
            }
            Some(rest) => {
                let is_named = self.root.names(script);
                let is_alone = !is_index && trim_slashes(rest).is_empty();
                // A page runs whatever follows its name.
                let is_page = is_alone || is_named || (!is_index && self.names_pages);
                if is_page {
                    try_path(script, true);
                }
                if is_named || !is_whole(rest) {
                    try_path(path, true);
                }
                if is_alone {
                    return;
                }
                let is_routed = !is_page && is_whole(rest);
                try_path(&[folder, rest].concat(), is_routed);
                (rest, is_routed)
            }
        };
        // The patterns of an app in a folder may be written with the folder or, like its routes, without.
        if let Some((first, _)) = first_segment(folder) {
            try_path(route, is_routed && !self.root.names(first));
        }
    }
}

impl Node {
    fn collect(&self, methods: Methods, path: &[u8], found: &mut Matches) {
        found.extend(covered(&self.here_and_below, methods));
        let Some((segment, rest)) = first_segment(path) else {
            return found.extend(covered(&self.here, methods));
        };
        for child in [self.literal.get(segment), self.any.as_deref()].into_iter().flatten() {
            child.collect(methods, rest, found);
        }
    }

    /// Whether some pattern starts with this very path.
    fn names(&self, path: &[u8]) -> bool {
        segments(path).try_fold(self, |node, segment| node.literal.get(segment)).is_some()
    }
}

fn covered<'a>(
    ends: impl IntoIterator<Item = &'a (Methods, usize)>,
    methods: Methods,
) -> impl Iterator<Item = usize> {
    ends.into_iter().filter(move |(own, _)| own.overlaps(methods)).map(|(_, number)| *number)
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

fn decoded(path: &[u8]) -> Cow<'_, [u8]> {
    if path.contains(&b'%') { percent_decode(path).into() } else { path.into() }
}

fn script_or_index(script: Option<&[u8]>) -> &[u8] {
    script.filter(|script| script.ends_with(b".php")).unwrap_or(INDEX)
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

/// What follows a start in a path. No slash need come between: Symfony routes `/index.phplogin`.
fn after<'a>(path: &'a [u8], start: &[u8]) -> Option<&'a [u8]> {
    segments(start).try_fold(path, |rest, segment| trim_slashes(rest).strip_prefix(segment))
}

/// Whether the rest of a path was cut off between segments.
fn is_whole(rest: &[u8]) -> bool {
    rest.first().is_none_or(|&byte| byte == b'/')
}

/// The path with `.` and `..` resolved. `None` if it has neither.
fn without_dots(path: &[u8]) -> Option<Vec<u8>> {
    if !path.contains(&b'.') || !segments(path).any(|segment| matches!(segment, b"." | b"..")) {
        return None;
    }
    let mut kept = Vec::new();
    for segment in segments(path) {
        match segment {
            b"." => {}
            b".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    Some(kept.join(&b'/'))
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
        let numbers = std::collections::BTreeSet::from_iter(found.certain.into_iter().chain(found.possible));
        numbers.into_iter().map(|number| patterns[number]).collect()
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
    fn drops_only_the_name_of_a_real_script() {
        let patterns = ["/", "/shop/cart", "/login.php", "/{a}/{b}/{c}", "/{page}"];
        let under = |path: &str, script| matching(&patterns, &format!("GET {path}"), Some(script));
        assert_eq!(under("/shop/app.php/cart", "/shop/app.php"), ["/shop/cart", "/{page}"]);
        assert_eq!(under("/index.php", "/index.php"), ["/"]);
        assert_eq!(under("/about.php", "/about.php"), ["/{page}"]);
        assert_eq!(under("/login.php", "/login.php"), ["/login.php", "/{page}"]);
        assert_eq!(under("/login.php/x", "/login.php"), ["/login.php", "/{page}"]);
        // PHP's own server gives the whole path as SCRIPT_NAME.
        assert_eq!(under("/shop/cart", "/shop/cart"), ["/shop/cart"]);
    }
}
