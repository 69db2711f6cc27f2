import "./styles/tokens.css";
import "./styles/base.css";
import { render } from "preact";

addEventListener("DOMContentLoaded", () => render(<h1>Batchwright</h1>, document.body));
