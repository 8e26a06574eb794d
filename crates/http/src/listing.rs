//! Filtering, sorting and paging. A list is cut down to its page before anything is read or rendered for it.

use std::cmp::Ordering;
use std::convert::Infallible;

use actix_web::HttpResponse;
use actix_web::http::header::ContentType;
use bytes::Bytes;
use futures::{StreamExt, stream};
use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Reply};
use crate::fields::{Columns, Row, append};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 500;
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;

pub fn object(call: &Call, row: impl Row) -> Reply {
    let mut body = Vec::new();
    Columns::parse(call.text("columns")).write(&row, &mut body);
    Ok(HttpResponse::Ok().content_type(ContentType::json()).body(body))
}

/// The only row, or 404.
pub fn single(call: &Call, rows: impl IntoIterator<Item: Row>) -> Reply {
    object(call, rows.into_iter().next().ok_or(ApiError::NotFound)?)
}

/// A list that is short enough to be made whole.
pub async fn values(call: &Call, rows: Vec<Value>) -> Reply {
    list(call, rows, |row| row["name"].as_str().unwrap_or_default(), async |rows| Ok(rows)).await
}

/// `keys` are cheap and in the default order. `load` turns those that are needed into rows.
pub async fn list<K, R: Row + 'static>(
    call: &Call,
    mut keys: Vec<K>,
    name: fn(&K) -> &str,
    load: impl AsyncFnOnce(Vec<K>) -> Result<Vec<R>, ApiError>,
) -> Reply {
    let total = keys.len();
    if let Some(filter) = name_filter(call)? {
        keys.retain(|key| filter.is_match(name(key)));
    }
    let filtered = keys.len();
    let page = Page::requested(call, filtered)?;
    let is_reversed = call.flag("sort_reverse")?;
    let rows = match call.text("sort") {
        sort @ (None | Some("name")) => {
            if sort.is_some() {
                keys.sort_by(|a, b| name(a).cmp(name(b)));
            }
            load(cut(keys, page, is_reversed)).await?
        }
        Some(column) => cut(sorted(load(keys).await?, column), page, is_reversed),
    };

    let mut head = Vec::new();
    if let Some(Page { number, size }) = page {
        let counts = json!({
            "total_count": total, "filtered_count": filtered, "item_count": rows.len(),
            "page": number, "page_size": size, "page_count": filtered.div_ceil(size),
        });
        append(&mut head, counts);
        head.pop();
        head.extend(br#","items":"#);
    }
    let chunks =
        chunks(head, rows, Columns::parse(call.text("columns")), if page.is_some() { "]}" } else { "]" });
    // Other requests, readiness among them, get their turn between chunks.
    let body = stream::iter(chunks).then(async |chunk| {
        tokio::task::yield_now().await;
        Ok::<_, Infallible>(chunk)
    });
    Ok(HttpResponse::Ok().content_type(ContentType::json()).streaming(body))
}

#[derive(Clone, Copy)]
struct Page {
    number: usize,
    size: usize,
}

impl Page {
    fn requested(call: &Call, rows: usize) -> Result<Option<Self>, ApiError> {
        let Some(number) = call.parameter::<usize>("page")? else { return Ok(None) };
        let size = call.parameter("page_size")?.unwrap_or(DEFAULT_PAGE_SIZE);
        if number == 0 || !(1..=MAX_PAGE_SIZE).contains(&size) {
            return Err(ApiError::BadPagination(format!(
                "page counts from 1, and page_size is 1 to {MAX_PAGE_SIZE}"
            )));
        }
        let last = rows.div_ceil(size).max(1);
        if number > last {
            Err(ApiError::PageOutOfRange { page: number, last })
        } else {
            Ok(Some(Self { number, size }))
        }
    }
}

fn cut<T>(mut all: Vec<T>, page: Option<Page>, is_reversed: bool) -> Vec<T> {
    if is_reversed {
        all.reverse();
    }
    match page {
        Some(Page { number, size }) => all.into_iter().skip((number - 1) * size).take(size).collect(),
        None => all,
    }
}

/// Its cost is linear in the names, whatever the pattern.
fn name_filter(call: &Call) -> Result<Option<Regex>, ApiError> {
    let Some(text) = call.text("name") else { return Ok(None) };
    if text.len() > MAX_PATTERN_BYTES {
        return Err(ApiError::bad(format!("a name filter may have at most {MAX_PATTERN_BYTES} bytes")));
    }
    let pattern = if call.flag("use_regex")? { text.into() } else { regex::escape(text) };
    let filter =
        RegexBuilder::new(&pattern).case_insensitive(true).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
    filter.map(Some).map_err(|problem| ApiError::bad(format!("invalid name filter: {problem}")))
}

#[derive(PartialEq, PartialOrd)]
enum SortKey {
    Missing,
    Number(f64),
    Text(String),
}

fn sorted<R: Row>(rows: Vec<R>, column: &str) -> Vec<R> {
    let (columns, pointer) = (Columns::parse(Some(column)), format!("/{}", column.replace('.', "/")));
    let key = |row: &R| match columns.value(row).pointer_mut(&pointer).map(Value::take) {
        None | Some(Value::Null) => SortKey::Missing,
        Some(Value::String(text)) => SortKey::Text(text),
        Some(other) => other.as_f64().map_or_else(|| SortKey::Text(other.to_string()), SortKey::Number),
    };
    let mut order: Vec<_> = rows.iter().map(key).zip(0..).collect();
    order.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal));
    let mut rows: Vec<_> = rows.into_iter().map(Some).collect();
    order.into_iter().filter_map(|(_, index): (_, usize)| rows[index].take()).collect()
}

fn chunks(
    mut head: Vec<u8>,
    rows: Vec<impl Row>,
    columns: Columns,
    tail: &'static str,
) -> impl Iterator<Item = Bytes> {
    head.push(b'[');
    let (mut rows, mut next) = (rows.into_iter().enumerate(), Some(head));
    std::iter::from_fn(move || {
        let mut chunk = next.take()?;
        for (index, row) in rows.by_ref() {
            chunk.extend((index > 0).then_some(b','));
            columns.write(&row, &mut chunk);
            if chunk.len() >= CHUNK_BYTES {
                next = Some(Vec::with_capacity(2 * CHUNK_BYTES));
                return Some(chunk.into());
            }
        }
        chunk.extend(tail.as_bytes());
        Some(chunk.into())
    })
}
