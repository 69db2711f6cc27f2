import { decodeText } from "./cell-values.ts";

/** Gathers a value's text: that of its `v`, or of all its runs, without the hints on how to pronounce Japanese. */
export class TextRuns {
  #text = "";
  #isInside = false;
  #isHint = false;

  open(name: string): void {
    if (name === "v" || name === "t") this.#isInside = !this.#isHint;
    else if (name === "rPh") this.#isHint = true;
    // Some programs give a cell a `v` before its inline text.
    else if (name === "is") this.#text = "";
  }

  close(name: string): void {
    this.#isInside = false;
    if (name === "rPh") this.#isHint = false;
  }

  add(text: string): void {
    if (this.#isInside) this.#text += text;
  }

  take(): string {
    const text = this.#text;
    this.#text = "";
    return decodeText(text);
  }
}
