/** Hides the password of every URL in `text`, whether it stands before the host or in the query. */
export function redact(text: string): string {
  return text.replace(/(:\/\/[^\s:/]*:)[^\s/]*@/g, "$1***@").replace(/([?&](?:ssl)?password=)[^\s&"']*/gi, "$1***");
}
