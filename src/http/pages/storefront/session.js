// The buyer's session, and redirects to the shop's login and checkout.

/**
 * @typedef {object} Session
 * @property {string | null} token
 * @property {string | null} pass
 * @property {string} name
 * @property {boolean} hasAddress Whether the token has an address claim.
 */

export const saleId = location.pathname.split("/").findLast(Boolean) ?? "";

/**
 * Stores a per-sale value in session storage, if available.
 * @param {string} name
 * @param {string} value
 */
export function saveValue(name, value) {
  try {
    sessionStorage.setItem(`doorbuster:${name}:${saleId}`, value);
  } catch {
    // Blocked or full.
  }
}

/** @param {string} name */
export function loadValue(name) {
  try {
    return sessionStorage.getItem(`doorbuster:${name}:${saleId}`) ?? "";
  } catch {
    return "";
  }
}

/**
 * Moves the token and pass from the URL fragment to session storage, out of history and shared links.
 * @returns {Session}
 */
export function loadSession() {
  let params = new URLSearchParams(location.hash.slice(1));
  if (params.has("token")) {
    history.replaceState(null, "", location.pathname + location.search);
    saveValue("session", String(params));
  } else params = new URLSearchParams(loadValue("session"));
  const [token, pass] = [params.get("token"), params.get("pass")].map((text) =>
    /^[!-~]+$/.test(text ?? "") ? text : null,
  );
  const claims = decodeClaims(token);
  return {
    token,
    pass,
    name: String(claims.name ?? claims.email ?? claims.sub ?? "buyer"),
    hasAddress: typeof claims.address === "object" && hasText(claims.address),
  };
}

/**
 * Mirrors the server's address validation: some nested string has a visible character.
 * @param {unknown} value
 * @returns {boolean}
 */
function hasText(value) {
  if (typeof value === "string") return /[^\s\p{Cc}\u200b-\u200f\u2060]/u.test(value);
  return Object.values(value ?? {}).some(hasText);
}

export const clearSession = () => saveValue("session", "");

/**
 * @param {string} shopUrl
 * @param {Record<string, string>} parameters
 */
export function redirectToShop(shopUrl, parameters = {}) {
  const url = new URL(shopUrl);
  const query = { sale: saleId, ...parameters, return_to: location.origin + location.pathname + location.search };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  location.assign(url);
}

/**
 * Does not verify the signature: for display only.
 * @param {string | null} token
 * @returns {Record<string, unknown>}
 */
function decodeClaims(token) {
  try {
    const bytes = atob((token ?? "").split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)))) ?? {};
  } catch {
    return {};
  }
}
