# The public data sets that models.py knows, by the name of their folder. Those that the folder lacks are skipped.
# Each has a pipeline file's `source`, `label` and `features`, and may name a `test` file with settings of its own.
adult:  # Barry Becker and Ronny Kohavi
  source:
    uri: adult.data
    columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship, race, sex,
              capital_gain, capital_loss, hours_per_week, native_country, income]
    null_values: ["?"]
    derive: {rich: "income like '>50K%'"}
  test: {uri: adult.test}
  label: rich
  features: {exclude: [income]}
bank_marketing:  # Paulo Cortez and Sérgio Moro
  source: {uri: bank.csv}
  label: y
california_housing:  # Pace and Barry, changed by Aurélien Géron
  source: {uri: housing.csv}
  label: median_house_value
chicago_taxi:  # The City of Chicago, sampled by TFX
  source:
    uri: data.csv
    derive: {big_tip: tips > 0.2 * fare}
  label: big_tip
  features: {exclude: [tips]}
penguins:  # Kristen Gorman and Palmer Station LTER
  source: {uri: penguins.csv}
  label: species
telco_churn:  # IBM
  source: {uri: Telco-Customer-Churn.csv}
  label: Churn
  features: {exclude: [customerID]}
