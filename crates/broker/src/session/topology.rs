//! Exchanges and bindings.

use leveret_model::catalog::{Access, CatalogCommand, ExchangeOptions, VhostCommand};
use leveret_model::error::{Error, ResourceKind};
use leveret_model::field::FieldValue;
use leveret_model::routing::Binding;

use super::{Session, clean};

impl Session {
    pub async fn declare_exchange(
        &self,
        name: &str,
        kind: &str,
        options: ExchangeOptions,
    ) -> Result<(), Error> {
        let name = clean(name);
        self.look(|scope| {
            scope.require(Access::Configure, ResourceKind::Exchange, &name)?;
            // Its messages will flow on to the alternate, as if by a binding.
            options.arguments.get("alternate-exchange").and_then(FieldValue::as_str).map_or(
                Ok(()),
                |alternate| {
                    scope.require(Access::Read, ResourceKind::Exchange, &name)?;
                    scope.require(Access::Write, ResourceKind::Exchange, alternate)
                },
            )
        })
        .await?;
        self.change(VhostCommand::DeclareExchange { name, kind: kind.into(), options }).await
    }

    pub async fn check_exchange(&self, name: &str) -> Result<(), Error> {
        let name = clean(name);
        self.look(|scope| {
            if name.is_empty() { Err(Error::DefaultExchange) } else { scope.vhost.exchange(&name).map(drop) }
        })
        .await?;
        self.node().spread(self.run()).await
    }

    pub async fn delete_exchange(&self, name: &str, if_unused: bool) -> Result<(), Error> {
        let name = clean(name);
        self.look(|scope| scope.require(Access::Configure, ResourceKind::Exchange, &name)).await?;
        // The session's delayed messages go with the exchange, so they must not arrive after it has gone.
        self.drain().await?;
        self.change(VhostCommand::DeleteExchange { name, if_unused }).await
    }

    pub async fn bind(&self, binding: Binding) -> Result<(), Error> {
        self.change(VhostCommand::Bind { binding: self.permitted(binding).await?, by: Some(self.id()) }).await
    }

    pub async fn unbind(&self, binding: Binding) -> Result<(), Error> {
        self.change(VhostCommand::Unbind { binding: self.permitted(binding).await?, by: Some(self.id()) })
            .await
    }

    async fn permitted(&self, binding: Binding) -> Result<Binding, Error> {
        let (source, destination) = (clean(&binding.source), clean(&binding.destination));
        self.look(|scope| {
            scope.require(Access::Write, binding.kind, &destination)?;
            scope.require(Access::Read, ResourceKind::Exchange, &source)
        })
        .await?;
        Ok(Binding { source, destination, arguments: binding.arguments.normalized(), ..binding })
    }

    async fn change(&self, command: VhostCommand) -> Result<(), Error> {
        self.node().change(self.run(), CatalogCommand::In(self.vhost().clone(), command)).await
    }
}
