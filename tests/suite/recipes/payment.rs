use axum::{Form, response::Redirect};

use super::app::PaymentReturn;

/// It takes no session. The order's page asks the payment provider, not this form, what was paid.
pub async fn payment_return(Form(form): Form<PaymentReturn>) -> Redirect {
    Redirect::to(&format!("/orders/{}", form.order))
}
