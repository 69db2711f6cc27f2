import { store } from "./store.ts";

export const THEMES = ["system", "light", "dark"] as const;
export type Theme = (typeof THEMES)[number];

const KEY = "batchwright.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export const theme = store<Theme>(THEMES.find((each) => each === localStorage.getItem(KEY)) ?? "system");

/** The theme that is showing. A canvas cannot follow the style sheet, and is painted again when this changes. */
export const shade = store<"light" | "dark">("light");

function apply(): void {
  const chosen = theme.get();
  document.documentElement.dataset.theme = chosen;
  shade.set(chosen === "system" ? (prefersDark.matches ? "dark" : "light") : chosen);
}

apply();
prefersDark.addEventListener("change", apply);
theme.subscribe((chosen) => {
  localStorage.setItem(KEY, chosen);
  apply();
});
