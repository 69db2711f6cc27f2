/** Comments, strings, quoted names and dollar-quoted bodies, in which a semicolon ends nothing; or a semicolon. */
const TOKEN =
  /--[^\n]*|\/\*[^]*?\*\/|\b[eE]'(?:[^'\\]|\\[^])*'|'[^']*'|"[^"]*"|`[^`]*`|(\$(?:[A-Za-z_]\w*)?\$)[^]*?\1|;/g;

/** A trigger or function whose body is statements between BEGIN and END. */
const OPEN_BODY = /^create\s+((temp|temporary)\s+)?trigger\b[^]*\bbegin\b|^create\b[^]*\bbegin\s+atomic\b/i;

/** The text at its own length, with blanks for its comments, strings and quoted names. */
export const codeIn = (text: string): string =>
  text.replace(TOKEN, (all) => (all === ";" ? all : " ".repeat(all.length)));
const endsInBody = (code: string): boolean => OPEN_BODY.test(code) && !/;\s*end$/i.test(code);

/**
 * The statements of a script. Each is then sent by a means that takes only one, so a wrong split is a syntax error
 * and never lets a statement past the guard. `mask` hides comments and quotes, and keeps the length of the text.
 */
export function splitScript(script: string, mask = codeIn, isInBody = endsInBody): string[] {
  if (!script.includes(";")) return [script];
  const masked = mask(script);
  const statements: string[] = [];
  let start = 0;
  for (const { index } of `${masked};`.matchAll(/;/g)) {
    const code = masked.slice(start, index).trim();
    if (index < script.length && isInBody(code)) continue;
    if (code !== "") statements.push(script.slice(start, index));
    start = index + 1;
  }
  return statements.length > 0 ? statements : [script];
}

/** What a statement does to the transaction in which it runs. */
export type Control = "begin" | "commit" | "rollback" | "rollback to" | "prepare" | undefined;

export function controlOf(text: string, nestedComments: boolean): Control {
  const words = leadingWords(text, nestedComments);
  if (/^(begin(?! not atomic)|start transaction)\b/.test(words)) return "begin";
  if (/^(commit|end)\b/.test(words)) return "commit";
  if (/^rollback( work| transaction)? to\b/.test(words)) return "rollback to";
  if (/^(rollback|abort)\b/.test(words)) return "rollback";
  return words.startsWith("prepare transaction") ? "prepare" : undefined;
}

/** The first three words in lower case, whatever comments stand before or between them. */
export function leadingWords(text: string, nestedComments: boolean): string {
  const words: string[] = [];
  let depth = 0;
  const token = /\/\*|\*\/|--|\w+/g;
  for (let match = token.exec(text); match && words.length < 3; match = token.exec(text)) {
    const [found] = match;
    if (found === "/*") depth = nestedComments ? depth + 1 : 1;
    else if (found === "*/") depth = Math.max(depth - 1, 0);
    else if (depth > 0) continue;
    else if (found !== "--") words.push(found.toLowerCase());
    else token.lastIndex += `${text.slice(token.lastIndex)}\n`.search(nestedComments ? /[\r\n]/ : /\n/);
  }
  return words.join(" ");
}

/** How many scripts {@link remembering} keeps, and the longest that it does. */
const [KEPT_SCRIPTS, KEPT_LENGTH] = [200, 2000];

/** An ORM sends the same few texts for each item, so they are taken apart once. */
export function remembering<Part>(parse: (script: string) => readonly Part[]): (script: string) => readonly Part[] {
  const known = new Map<string, readonly Part[]>();
  return (script) => {
    if (script.length > KEPT_LENGTH) return parse(script);
    let parts = known.get(script);
    if (parts) return parts;
    if (known.size >= KEPT_SCRIPTS) known.clear();
    known.set(script, (parts = parse(script)));
    return parts;
  };
}
