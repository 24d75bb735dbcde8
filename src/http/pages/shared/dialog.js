// Modal confirmation dialog.

import { createDiv, getErrorMessage, h, readForm, setText } from "./dom.js";

/**
 * Runs `onConfirm` on confirmation. If it throws, the dialog shows the error and keeps its input.
 * @param {object} options
 * @param {string} options.title
 * @param {string} options.text Describes the effect.
 * @param {string} options.confirmLabel
 * @param {string} [options.cancelLabel]
 * @param {Node[]} [options.fields]
 * @param {(values: Record<string, string>) => unknown} onConfirm
 */
export function confirmAction({ title, text, confirmLabel, cancelLabel = "Go back", fields = [] }, onConfirm) {
  const errorAlert = h("p", { class: "notice", "data-tone": "bad", role: "alert" });
  const confirmButton = h("button", { class: "button primary" }, confirmLabel);
  const form = h(
    "form",
    { class: "stack", submit: handleSubmit },
    h("h2", { id: "question" }, title),
    h("p", { class: "quiet" }, text),
    fields,
    errorAlert,
    createDiv(
      "row",
      h("button", { class: "button", type: "button", click: () => dialog.close() }, cancelLabel),
      confirmButton,
    ),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "question", close: () => dialog.remove() }, form);

  /** @param {Event} event */
  async function handleSubmit(event) {
    event.preventDefault();
    if (confirmButton.hasAttribute("aria-disabled")) return;
    confirmButton.setAttribute("aria-disabled", "true");
    try {
      await onConfirm(readForm(form));
      dialog.close();
    } catch (error) {
      setText(errorAlert, getErrorMessage(error));
    }
    confirmButton.removeAttribute("aria-disabled");
  }

  document.body.append(dialog);
  dialog.showModal();
}
