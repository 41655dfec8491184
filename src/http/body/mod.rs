//! One field of a request's body, as PHP would give it to the app.
//!
//! Nothing is built of the other fields, so time and memory follow the body's size, whatever its keys
//! and nesting.

mod form;
mod json;

pub use self::form::FormSettings;
pub use self::json::is_container;
use super::value::Value;

pub struct Field {
    paths: Vec<Vec<String>>,
}

impl Field {
    /// `name` is such as `email`, or `login.email` or `login[email]` for a nested field.
    pub fn new(name: &str) -> Self {
        let nested = name.replace(']', "").split(['.', '[']).map(String::from).collect();
        let mut paths = vec![vec![name.into()], nested];
        paths.dedup();
        Self { paths }
    }

    /// The keys that lead to the field of that very name, and to the nested one that it may stand for.
    pub fn paths(&self) -> &[Vec<String>] {
        &self.paths
    }

    /// Each text or number that an app may find there. If two differ, neither is safe to count.
    /// `None` if a form nests it deeper than PHP allows, which leaves PHP's own result in doubt.
    ///
    /// Apps decode JSON whatever its type is said to be. A multipart form is not read: PHP has put that
    /// in `$_POST`, and kept no copy.
    pub fn in_body(&self, content_type: &[u8], body: &[u8], settings: &FormSettings) -> Option<Vec<Value>> {
        let content_type = String::from_utf8_lossy(content_type).to_ascii_lowercase();
        let media_type = content_type.split([';', ',', ' ']).next().unwrap_or_default();
        let json = self.in_json(body);
        let is_form =
            !(media_type.starts_with("multipart/") || media_type.ends_with("json") && json.is_some());
        let mut values = json.unwrap_or_default();
        for path in self.paths.iter().filter(|_| is_form) {
            values.extend(form::find(body, path, settings).ok()?);
        }
        Some(values)
    }

    /// `None` if the body is not a JSON object or list.
    pub fn in_json(&self, body: &[u8]) -> Option<Vec<Value>> {
        // `json_decode` has flags that forgive stray bytes.
        let text = json::is_container(body).then(|| String::from_utf8_lossy(body))?;
        let values = self.paths.iter().map(|path| json::find(&text, path));
        values.filter_map(Result::transpose).collect::<Result<_, _>>().ok()
    }
}

/// What `$_GET` has for that name, under PHP's default settings.
pub fn in_query(query: &[u8], name: &str) -> Option<Value> {
    let settings = FormSettings { max_pairs: 1000, max_depth: 64, separators: b"&" };
    form::find(query, &[variable_name(name)], &settings).ok()?.pop()
}

/// The key that PHP gives a field or a cookie of that name.
pub fn variable_name(name: &str) -> String {
    name.replace(['.', ' '], "_")
}

/// The number that PHP takes an array's key for: `7` is one, and `07` is not.
fn index(key: &[u8]) -> Option<i64> {
    let number: i64 = str::from_utf8(key).ok()?.parse().ok()?;
    (itoa::Buffer::new().format(number).as_bytes() == key).then_some(number)
}
