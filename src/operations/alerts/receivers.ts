import type { Alert, AlertReceiver } from "../../domain/alert.ts";
import { causeChain, codeOf, messageOf } from "../../errors/errors.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import { withPeers } from "../../runtime/own-package.ts";
import { readSecret } from "../../secrets/redact.ts";

export const SEND_TIMEOUT_MS = 10_000;

/** Sends an alert, and resolves to null or to why it has not arrived. A library's own message may quote the URL, so none is used. */
export async function send(alert: Alert, receiver: AlertReceiver, signal: AbortSignal): Promise<string | null> {
  const variable = "smtp" in receiver ? receiver.smtp : "slack" in receiver ? receiver.slack : receiver.webhook;
  const [url = "", scheme] = [readSecret(variable), "smtp" in receiver ? "smtp" : "http"];
  if (!URL.canParse(url) || !new RegExp(`^${scheme}s?://`).test(url)) {
    return `Set ${variable} to a URL that starts with ${scheme}:// or ${scheme}s://, where the alerts are sent from.`;
  }
  try {
    if ("smtp" in receiver) return await mail(alert, receiver, url, signal);
    return await post(url, alert.id, "slack" in receiver ? forSlack(alert) : alert, signal);
  } catch (error) {
    if (codeOf(error) === "MISSING_DEPENDENCY") return `${messageOf(error)}.`;
    if (signal.aborted) return "The receiver did not answer in time.";
    if (codeOf(error) === "ETLS") return "The mail server has not started TLS, which a password needs.";
    const { responseCode } = Object(error) as { responseCode?: unknown };
    if (typeof responseCode === "number") return `The mail server answered ${responseCode}.`;
    return `The receiver could not be reached (${causeChain(error).map(codeOf).findLast(Boolean) ?? "no code"}).`;
  }
}

async function post(target: string, id: string, body: object, signal: AbortSignal): Promise<string | null> {
  const url = new URL(target);
  const headers = new Headers({ "content-type": "application/json", "idempotency-key": id });
  // `fetch` refuses a URL with an account in it.
  if (url.username || url.password) {
    const account = decodeURIComponent(`${url.username}:${url.password}`);
    headers.set("authorization", `Basic ${Buffer.from(account).toString("base64")}`);
    url.username = url.password = "";
  }
  // A redirect would turn the POST into a GET, whose success means nothing.
  const response = await fetch(url, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
    redirect: "manual",
    signal,
  });
  await response.body?.cancel();
  return response.ok ? null : `The receiver answered ${response.status}.`;
}

/** Slack takes these three characters for markup, and so for a mention or a link. */
function forSlack({ id, message, link }: Alert): object {
  const escaped = (text: string): string =>
    text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return { text: `${escaped(message)}\n<${escaped(link)}|Open the dashboard> (alert ${id})`, unfurl_links: false };
}

async function mail(
  { id, message, link, time }: Alert,
  { email: to, from }: Extract<AlertReceiver, { email: string }>,
  url: string,
  signal: AbortSignal,
): Promise<null> {
  const { createTransport } = await withPeers("An alert by e-mail", "nodemailer", () => import("nodemailer"));
  const { password, searchParams } = new URL(url);
  // It cannot be aborted, so its own limits end a connection that has been given up on.
  const transport = createTransport({
    url,
    // By default it would send the password in the clear to a server that does not offer STARTTLS.
    ...(password !== "" && !searchParams.has("requireTLS") && { requireTLS: true }),
    connectionTimeout: SEND_TIMEOUT_MS,
    greetingTimeout: SEND_TIMEOUT_MS,
    socketTimeout: SEND_TIMEOUT_MS,
  });
  const text = `${message}\n\n${link}\n\nAlert ${id}, of ${time.toISOString()}\n`;
  const letter = {
    from,
    to,
    subject: message,
    text,
    messageId: `<${id}@${from.split("@")[1]}>`,
    headers: { "Auto-Submitted": "auto-generated" },
  };
  try {
    await untilAborted(transport.sendMail(letter), signal);
    return null;
  } finally {
    transport.close();
  }
}
