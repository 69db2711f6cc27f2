import { redact } from "../secrets/redact.ts";

/** All JSON leaves through here, so no route can forget to hide passwords. */
export function json(body: unknown, status = 200, headers: Readonly<Record<string, string>> = {}): Response {
  const text = JSON.stringify(body, (_name, value: unknown) =>
    typeof value === "string" ? redact(value) : typeof value === "bigint" ? String(value) : value,
  );
  return new Response(text, { status, headers: { ...headers, "content-type": "application/json" } });
}
