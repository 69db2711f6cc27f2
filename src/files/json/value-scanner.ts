const [LINE_FEED, QUOTE, COMMA, COLON, BACKSLASH] = [10, 34, 44, 58, 92];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [91, 93, 123, 125];

/** Whole strings, and what stands between them up to a bracket or a line end. The bound keeps V8's own stack small. */
const PLAIN_RUN = /[^"[\]{}\n]*(?:"[^"\\\n]*"[^"[\]{}\n]*){0,500}/y;

/** Why a value's end cannot be found: a line ends inside a string, a bracket closes another's, or it is too deep. */
export type ScanFault = "quote" | "bracket" | "depth";

/** Finds where a JSON value ends, without parsing it, in text that may come in pieces. */
export class ValueScanner {
  /** The number of the line that the scan has reached. */
  line: number;
  fault: ScanFault | undefined;
  /** The bracket that closes each open array or object. */
  readonly #closers: number[] = [];
  readonly #maxDepth: number;
  #inString = false;
  /** 1 if the last piece ended in a backslash, whose character the next begins with. */
  #escaped = 0;

  constructor(line: number, maxDepth: number) {
    this.line = line;
    this.#maxDepth = maxDepth;
  }

  /** The index of the comma, colon or bracket after the value, or of a {@link fault}, or -1 if the text ends first. */
  scan(text: string, start: number): number {
    const closers = this.#closers;
    const { length } = text;
    let inString = this.#inString;
    let at = start + this.#escaped;
    this.#inString = false;
    this.#escaped = 0;
    while (at < length) {
      if (inString) {
        for (; at < length; at++) {
          const code = text.charCodeAt(at);
          if (code === BACKSLASH) at++;
          else if (code === QUOTE) break;
          else if (code === LINE_FEED) return this.#stop("quote", at);
        }
        if (at >= length) break;
        inString = false;
      } else {
        if (closers.length > 0) {
          PLAIN_RUN.lastIndex = at;
          PLAIN_RUN.test(text);
          if ((at = PLAIN_RUN.lastIndex) === length) break;
        }
        const code = text.charCodeAt(at);
        if (code === QUOTE) inString = true;
        else if (code === COMMA || code === COLON) {
          if (closers.length === 0) return at;
        } else if (code === OPEN_OBJECT || code === OPEN_ARRAY) {
          if (closers.push(code + 2) > this.#maxDepth) return this.#stop("depth", at);
        } else if (code === CLOSE_OBJECT || code === CLOSE_ARRAY) {
          if (closers.length === 0) return at;
          if (closers.pop() !== code) return this.#stop("bracket", at);
        } else if (code === LINE_FEED) this.line++;
      }
      at++;
    }
    this.#inString = inString;
    this.#escaped = at - length;
    return -1;
  }

  /** The index of the first character from `at` that is not white space. */
  skipSpace(text: string, at: number): number {
    for (; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code === LINE_FEED) this.line++;
      else if (code !== 32 && code !== 13 && code !== 9) break;
    }
    return at;
  }

  #stop(fault: ScanFault, at: number): number {
    this.fault = fault;
    return at;
  }
}
