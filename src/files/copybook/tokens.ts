import { JobDefinitionError } from "../../errors/errors.ts";

/** A word, a literal with its quotes, or the period that ends an entry. */
export interface Token {
  readonly text: string;
  readonly line: number;
}

export function badCopybook(line: number, reason: string): JobDefinitionError {
  return new JobDefinitionError(`Line ${line} of the copybook: ${reason}`);
}

const MAX_LENGTH = 2 * 1024 * 1024;

/** In COBOL's reference format, code stands in columns 8 to 72. Column 7 marks comments and continuations. */
const [INDICATOR, MARGIN] = [6, 72];

/** A level number and a name, where the reference format has its sequence number. */
const FREE_FORM = /^ {0,6}\d\d?(?: *$| +(?!\d+(?: |$))[^ */])/;

/** These only lay out a compiler's listing. */
const LISTING = /^(?:(?:SKIP[123]|EJECT)\.?|TITLE +["'].*)$/i;

/** A period, comma or semicolon separates only before a space, since pictures and numbers have them too. */
const TOKEN = /\*>.*|[a-z]?(?:"(?:[^"]|"")*"|'(?:[^']|'')*')|["']|(?:[^\s.,;"']|[.,;](?=\S))+|\./gi;

/** The tokens of a copybook, without sequence numbers and comments. */
export function tokensOf(copybook: string): Token[] {
  if (copybook.length > MAX_LENGTH)
    throw new JobDefinitionError(`The copybook is longer than the limit of ${MAX_LENGTH} characters.`);
  return codeLines(copybook).flatMap(({ text: code, line }) =>
    (code.match(TOKEN) ?? []).flatMap((text) => {
      if (/^["']$/.test(text)) throw badCopybook(line, "a quote is never closed.");
      return text.startsWith("*>") ? [] : { text, line };
    }),
  );
}

/** Each line's code, with that of the lines that continue it. */
function codeLines(copybook: string): Token[] {
  // A file from DOS may end in a control-Z.
  const lines = copybook
    .replace(/^\uFEFF/, "")
    .replaceAll("\x1a", "")
    .split(/\r\n?|[\n\x85]/)
    .map(withoutTabs);
  const isFree = FREE_FORM.test(lines.find((text) => !isRemark(text)) ?? "");
  const code: { pieces: string[]; line: number }[] = [];
  for (const [index, whole] of lines.entries()) {
    const line = index + 1;
    const [indicator, text] = isFree ? [" ", whole] : columnsOf(whole, line);
    if (/^(?:[*/]|D )/i.test(indicator + text) || isRemark(text)) continue;
    const pieces = code.at(-1)?.pieces;
    if (indicator === " ") code.push({ pieces: [text], line });
    else if (indicator !== "-" || !pieces)
      throw badCopybook(line, `column 7 holds "${indicator}". Code starts in column 8, after the sequence number.`);
    // A literal runs to the margin, and goes on after a new quote. A word goes on from its last character.
    else if (/^ *["']/.test(text)) pieces.push(text.trimStart().slice(1));
    else pieces.push(pieces.pop()?.trimEnd() ?? "", text.trimStart());
  }
  return code.map(({ pieces, line }) => ({ text: pieces.join(""), line }));
}

function columnsOf(text: string, line: number): [indicator: string, code: string] {
  const full = text.padEnd(MARGIN);
  const [indicator, code] = [full.charAt(INDICATOR), full.slice(INDICATOR + 1, MARGIN)];
  if (!/^ {0,5}\*/.test(text)) return [indicator, code];
  if (indicator !== " " || !/^ *\d\d? /.test(code)) return ["*", code];
  throw badCopybook(line, "a compiler would read this entry, in spite of its star. Move that to column 7, or drop it.");
}

function isRemark(text: string): boolean {
  const code = text.trim();
  return code === "" || code.startsWith("*") || LISTING.test(code);
}

function withoutTabs(text: string): string {
  return text.split("\t").reduce((left, right) => left + " ".repeat(8 - (left.length % 8)) + right);
}
