// The one box that follows the pointer.

import { el, fill } from "./dom.js";
import { clamp } from "./numbers.js";

const box = el("div", { class: "tooltip", role: "tooltip", hidden: "" });
const DISTANCE = 14;

export function hideTooltip() {
  box.hidden = true;
}

/**
 * @param {HTMLElement | null} content
 * @param {MouseEvent} pointer
 */
export function showTooltip(content, pointer) {
  box.hidden = !content;
  if (!content) return;
  if (!box.isConnected) document.body.append(box);
  fill(box, content);
  const below = pointer.clientY + DISTANCE;
  const above = pointer.clientY - DISTANCE - box.offsetHeight;
  const left = clamp(pointer.clientX + DISTANCE, 4, innerWidth - box.offsetWidth - 4);
  const top = below + box.offsetHeight < innerHeight ? below : Math.max(4, above);
  box.style.transform = `translate(${left}px, ${top}px)`;
}
