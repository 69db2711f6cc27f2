import type { VNode } from "preact";
import "./icon.css";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

/** Strokes on a grid of 16. */
const PATHS = {
  overview: "M2.25 2.25h4.5v6h-4.5zM9.25 2.25h4.5v3h-4.5zM9.25 7.75h4.5v6h-4.5zM2.25 10.75h4.5v3h-4.5z",
  list: "M5.75 4h8M5.75 8h8M5.75 12h8M2.5 4h.25M2.5 8h.25M2.5 12h.25",
  layers: "M8 2l6 3l-6 3l-6-3zM2 8l6 3l6-3M2 11l6 3l6-3",
  calendar: "M2.5 3.5h11v10h-11zM2.5 6.75h11M5.25 2v2.5M10.75 2v2.5",
  server: "M2.25 2.75h11.5v4.25h-11.5zM2.25 9h11.5v4.25h-11.5zM4.75 4.9h.25M4.75 11.1h.25",
  lock: "M3.25 7.25h9.5v6.5h-9.5zM5.25 7.25v-2.25a2.75 2.75 0 0 1 5.5 0v2.25",
  key: "M7.6 8.4a3 3 0 1 0-4.2 4.2a3 3 0 0 0 4.2-4.2l5.65-5.65M11.25 4.75l2 2",
  done: `${RING}M5.5 8.25l1.75 1.75l3.25-3.75`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  paused: `${RING}M6.5 6v4M9.5 6v4`,
  barred: `${RING}M3.75 12.25l8.5-8.5`,
  waiting: `${RING}M8 4.75v3.25l2 1.5`,
  info: `${RING}M8 7.5v3.25M8 5.25v.1`,
  ring: RING,
  spinner: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  alert: "M8 2.25l6.25 11h-12.5zM8 6.75v2.75M8 11.3v.1",
  play: "M4.75 3l8 5l-8 5z",
  stop: "M4 4h8v8h-8z",
  restart: "M2.75 8a5.25 5.25 0 1 0 1.6-3.78l-1.6 1.53M2.75 2.5v3.25h3.25",
  download: "M8 2.5v7.5M5 7.25l3 3l3-3M2.75 11v2.5h10.5v-2.5",
  copy: "M5.75 5.75h7.5v7.5h-7.5zM10.25 3.5v-.75h-7.5v7.5h.75",
  check: "M3.25 8.5l3.25 3.25l6.25-7.25",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3.25v9.5M3.25 8h9.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.4 10.4l3.1 3.1",
  right: "M6.25 4l4 4l-4 4",
  left: "M9.75 4l-4 4l4 4",
  down: "M4 6.25l4 4l4-4",
  file: "M3.5 2h5.5l3.5 3.5v8.5h-9zM9 2v3.5h3.5",
  branch: "M8 2l6 6l-6 6l-6-6z",
  eye: "M1.5 8s2.25-4.5 6.5-4.5s6.5 4.5 6.5 4.5s-2.25 4.5-6.5 4.5s-6.5-4.5-6.5-4.5M8 6.5a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3",
  light:
    "M8 5.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 1 0 0-5M8 1.5v1.25M8 13.25v1.25M1.5 8h1.25M13.25 8h1.25M3.4 3.4l.9.9M11.7 11.7l.9.9M3.4 12.6l.9-.9M11.7 4.3l.9-.9",
  dark: "M13.5 9.5a5.75 5.75 0 1 1-7-7a4.95 4.95 0 0 0 7 7",
  system: "M2 3h12v8h-12zM5.5 13.75h5M8 11v2.75",
  keyboard: "M1.75 4h12.5v8h-12.5zM4.5 6.75h.1M8 6.75h.1M11.5 6.75h.1M5.5 9.5h5",
} as const;

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { readonly name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      {name === "spinner" && <path d={RING} opacity="0.25" />}
      <path d={PATHS[name]} />
    </svg>
  );
}
