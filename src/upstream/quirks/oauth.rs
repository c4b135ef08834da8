//! Allowances for authorization servers whose answers rmcp would refuse, since it keeps to the
//! RFCs.

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, Request, Response, StatusCode};
use serde_json::{Map, Value, json};
use url::form_urlencoded;

const TENANT: &str = "{tenantid}";

/// Returns the `grant_type` of a request to a token endpoint, or `None` for any other request.
pub fn grant_type(request: &Request<Vec<u8>>) -> Option<String> {
    let mut form = form_urlencoded::parse(request.body());
    form.find(|(name, _)| name == "grant_type").map(|(_, value)| value.into())
}

/// Rewrites a token endpoint's answer as RFC 6749 has it, and gives its error code if it has one.
///
/// GitHub answers with a form, Slack says 200 to a refusal, and others quote `expires_in`, leave
/// out `token_type` or give `scope` as a list.
pub fn normalize_token_response(response: &mut Response<Vec<u8>>) -> Option<String> {
    let form = || {
        form_urlencoded::parse(response.body())
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    };
    let fields: Map<String, Value> =
        serde_json::from_slice(response.body()).unwrap_or_else(|_| form());
    let text = |key: &str| fields.get(key)?.as_str().filter(|text| !text.is_empty());
    let nested = || fields.get("error")?["message"].as_str();

    let (status, body, code) = match text("access_token") {
        Some(token) if response.status().is_success() => {
            let lifetime = fields
                .get("expires_in")
                .and_then(|it| it.as_f64().or_else(|| it.as_str()?.trim().parse().ok()));
            let body = json!({
                "access_token": token,
                "token_type": text("token_type").unwrap_or("Bearer"),
                "refresh_token": text("refresh_token"),
                "expires_in": lifetime.map(|seconds| seconds as u64),
            });
            (StatusCode::OK, body, None)
        }
        _ => {
            let code = text("error").or_else(nested).or_else(|| text("message"))?;
            let body = json!({"error": code, "error_description": text("error_description")});
            (StatusCode::BAD_REQUEST, body, Some(code.to_owned()))
        }
    };
    *response = Response::new(body.to_string().into_bytes());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    code
}

/// Tells whether the error code of a refresh means that only a new login helps. rmcp itself knows
/// only `invalid_grant`. For that, GitHub says `bad_refresh_token`, Slack `invalid_refresh_token`,
/// and many others `invalid_request`, which a request that is always built alike cannot otherwise
/// have earned.
pub fn needs_new_login(code: &str) -> bool {
    matches!(
        code,
        "invalid_client"
            | "invalid_request"
            | "invalid_token"
            | "bad_refresh_token"
            | "invalid_refresh_token"
    )
}

/// Tells whether a 403 is about a token that has expired or been revoked, for which RFC 6750 has
/// 401. Servers and the gateways before them say so in their challenge, or in a JSON body.
pub fn is_stale_token(challenge: Option<&str>, body: &[u8]) -> bool {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let in_challenge = challenge.is_some_and(|text| {
        text.replace('"', "").split([' ', ',']).any(|part| part == "error=invalid_token")
    });
    in_challenge || body["error"] == "invalid_token"
}

/// Takes `resource` out of a refresh request, since Microsoft Entra refuses it there with
/// `invalid_target`. The refresh token is already bound to what was granted, so leaving it out
/// widens nothing.
pub fn without_resource(mut request: Request<Vec<u8>>) -> Request<Vec<u8>> {
    let others = form_urlencoded::parse(request.body()).filter(|(name, _)| name != "resource");
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(others).finish();
    *request.body_mut() = body.into_bytes();
    request
}

/// The issuer of one of Entra's multi-tenant addresses. Their metadata names it with a placeholder,
/// as `…/{tenantid}/v2.0`.
pub struct MultiTenantIssuer {
    /// The issuer with the tenant of the address that the metadata came from, such as `common`.
    issuer: String,
    /// The issuer as the metadata wrote it, with the placeholder.
    template: String,
}

impl MultiTenantIssuer {
    /// Fills in the tenant in metadata that came from `path`. rmcp then compares the whole issuer
    /// with the one that it asked for, as ever, so any other difference is still refused.
    pub fn fill_in(path: &str, response: &mut Response<Vec<u8>>) -> Option<Self> {
        let tenant = path.split('/').find(|part| matches!(*part, "common" | "organizations"))?;
        let mut metadata: Value = serde_json::from_slice(response.body()).ok()?;
        let template = metadata["issuer"].as_str()?.to_owned();
        let url = url::Url::parse(&template).ok()?;
        if !url.path_segments()?.any(|part| part == "%7Btenantid%7D") {
            return None;
        }
        let issuer = template.replacen(TENANT, tenant, 1);
        metadata["issuer"] = issuer.clone().into();
        *response.body_mut() = metadata.to_string().into_bytes();
        Some(Self { issuer, template })
    }

    /// Returns the issuer that rmcp expects, if `iss` is the template with one tenant's id filled
    /// in.
    pub fn issuer_for(&self, iss: &str) -> Option<String> {
        let (start, end) = self.template.split_once(TENANT)?;
        let tenant = iss.strip_prefix(start)?.strip_suffix(end)?;
        let is_id =
            !tenant.is_empty() && tenant.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if is_id { Some(self.issuer.clone()) } else { None }
    }
}
